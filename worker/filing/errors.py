"""How filing tells an attempt that what it recorded cannot be carried out."""


class RedoError(Exception):
    """A job's files cannot be moved as was recorded, so it has to start again."""
