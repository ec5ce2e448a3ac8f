"""A home whose jobs run in the test's own process, a step at a time."""

from helpers import encoded, files_in, picture, put, spoil, wait_until

from denoised.config.files import fingerprint
from denoised.config.noises import NOISES
from denoised.db.catalogue import Catalogue
from denoised.db.database import Database
from denoised.db.history import show_job
from denoised.db.ledger import Ledger
from denoised.db.records import Arrival
from denoised.db.tables import jobs
from denoised.scheduler.rechecking import Rechecker
from denoised.worker.jobs.runner import Runner

CLEAN = picture(1, 64)
A, B = (encoded(spoil(CLEAN, seed=seed)) for seed in (1, 2))


class PowerCut(BaseException):
    pass


class Site:
    def __init__(self, home, denoiser):
        self.home = home
        self.path = home.path
        self._denoiser = denoiser
        self.ledger = Ledger(Database(home))
        self.catalogue = Catalogue(self.ledger.database)

    def drop(self, name, data=None):
        """Write a file, or take it as it is, and admit it as the watcher would."""
        path = put(self.path / name, data) if data is not None else self.path / name
        (place,) = self.home.places(path.resolve())
        route = self.home.route(place)
        arrival = Arrival(place, route.noise, fingerprint(path), route.queue)
        self.ledger.admit([arrival], lambda _: True)
        return path

    def runner(self, queues=NOISES, **options):
        return Runner(self.home, self.ledger, self._denoiser, "w", queues, **options)

    def work(self, queues=NOISES):
        """Give each queued job one attempt, without its wait. Returns the last one's record."""
        with self.ledger.database.writing() as connection:
            connection.execute(jobs.update().values(not_before=0))
        ids = sorted(job_id for job_id, _, _ in self.ledger.heads())
        runner = self.runner(queues)
        for job_id in ids * 2:  # every message arrives twice
            runner.run(job_id)
        return self.job(ids[-1]) if ids else None

    def job(self, job_id):
        return show_job(self.home, self.ledger.database, str(job_id))

    def recheck(self):
        Rechecker(self.home, self.catalogue).run()

    def files(self, folder):
        return files_in(self.path / folder)


def age(site, job_id, seconds):
    """Make the history say that a job's file came this much earlier: no call can set a ctime."""
    earlier = jobs.c.changed_ns - seconds * 10**9
    with site.ledger.database.writing() as connection:
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(changed_ns=earlier))


def change_later(path, change, than_ns):
    """Repeat `change` until it shows, since a file's times move in steps of milliseconds."""

    def has_shown():
        change()
        return fingerprint(path).changed_ns > than_ns

    wait_until(has_shown)


def after(monkeypatch, owner, name, action):
    """Run `action` once, just after the next call of a real function."""
    real = getattr(owner, name)

    def wrapped(*arguments, **options):
        monkeypatch.setattr(owner, name, real)
        result = real(*arguments, **options)
        action()
        return result

    monkeypatch.setattr(owner, name, wrapped)


def throw(error):
    def action():
        raise error

    return action
