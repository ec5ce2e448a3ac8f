"""What a worker keeps from one job to the next."""

from collections.abc import Sequence

from ...config.home import Home
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...models.denoiser import Denoiser
from ...storage.local import open_store
from ...storage.roots import Roots
from ..filing.archiving import Archiver
from ..filing.companions import Companions
from ..filing.publishing import Publisher


class Workshop:
    def __init__(
        self, home: Home, ledger: Ledger, denoiser: Denoiser, queues: Sequence[str]
    ) -> None:
        catalogue = Catalogue(ledger.database)
        self.home = home
        self.ledger = ledger
        self.denoiser = denoiser
        self.queues = queues
        self.store = open_store(home)
        self.roots = Roots(home, catalogue)
        self.companions = Companions(home, catalogue, self.roots)
        self.publisher = Publisher(home, ledger, self.roots)
        self.archiver = Archiver(home, ledger, self.roots)
