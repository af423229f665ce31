"""The settings of a search, which choose the program that is compiled for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchSettings:
    """How to search for trees, and what to bring back from the device."""

    beam: int = 1
    length_normalize: bool = False
    unroll: int = 1
    """The moves in one turn of the decode loop."""
    bfloat16: bool = False
    keep_beam: bool = False
    """Whether every tree in the beam comes back, with its score, and not only the best."""
    tags: tuple[str, ...] = ("upos",)
    """The tag columns to predict."""
    ranks_labels: bool = False
    """Whether a beam's trees may differ in labels alone, even where the model could label last."""
    has_label_shares: bool = False
    """Whether a model that labels last also gives each label's probability, whatever its subtype."""
    keeps_arcs: bool = False
    """Whether the batch brings arcs that every tree must have."""
    keeps_tags: bool = False
    """Whether the batch brings tags that the labels and the other tags must agree with."""

    @property
    def kept_columns(self) -> int:
        """How many columns of kept values the batch brings: three for arcs, then three for tags."""
        return 3 * (self.keeps_arcs + self.keeps_tags)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the arrays that come back."""
        names = [*self.tags, "heads", "labels"]
        if self.keep_beam:
            names.append("scores")
        if self.has_label_shares:
            names.append("label_shares")
        return tuple(names)
