"""A profile: what an audit learned about its classes, for scoring new rows."""

from labelsieve.artifacts.bundle import Header
from labelsieve.domain.classes import ClassList
from labelsieve.domain.evidence import ModelId


class ProfileHeader(Header):
    """The JSON of a profile's bundle. Screening alone reads its tensors."""

    format: str = "profile"
    format_version: int = 1
    classes: ClassList
    models: list[ModelId]
    """CLIP, then the verifier if the audit had one."""
