"""What the report and the review page share: escaping, number formats and the theme."""

from pathlib import PurePosixPath

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from labelsieve.artifacts.run import Run


def percent(share: float) -> str:
    """A share from 0 to 1, never rounded to none or to all unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def counted(count: float, noun: str, plural: str = "") -> str:
    """A number and its noun: "1 row", "2,000 rows"."""
    return f"{count:,.0f} {noun if round(count) == 1 else plural or noun + 's'}"


def templates(package: str) -> Environment:
    """The templates of a package, with those here."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__name__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "counted": counted,
        "number": "{:,.0f}".format,
        "basename": lambda name: PurePosixPath(name).name,
    }
    return environment


def data_name(run: Run) -> str:
    """What to call the data set, without the folders above it, which may be private."""
    name = PurePosixPath(run.source.data).name if run.source else "Data set"
    return name.encode(errors="replace").decode()
