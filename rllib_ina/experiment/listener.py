"""How an experiment reports while it runs."""

from rllib_ina.spec.sizes import Size


class Listener:
    """This one stays silent. Subclass it to show progress."""

    def say(self, text: str) -> None:
        """A line for the user."""

    def advance(
        self, done: int, total: int, size: Size | None = None, recent_return: float | None = None
    ) -> None:
        """`done` of `total` environment steps are trained. A single run also gives its team."""
