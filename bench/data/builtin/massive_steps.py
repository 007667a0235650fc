"""The fifteen cities of Massive-STEPS, each with its own split."""

from bench.data.spec import DataFile, DatasetSpec, Download, read_parts

_CITIES = (
    "Bandung", "Beijing", "Istanbul", "Jakarta", "Kuwait-City", "Melbourne", "Moscow", "New-York", "Palembang",
    "Petaling-Jaya", "Sao-Paulo", "Shanghai", "Sydney", "Tangerang", "Tokyo",
)  # fmt: skip


def _city(city: str) -> DatasetSpec:
    folder = f"https://huggingface.co/datasets/CRUISEResearchGroup/Massive-STEPS-{city}/resolve/main"
    names = [f"{city.lower().replace('-', '_')}_checkins_{part}.csv" for part in ("train", "validation", "test")]
    return DatasetSpec(
        name=f"steps:{city.lower()}",
        summary="A city of Massive-STEPS (Wongso et al., 2025), such as steps:tokyo, with its own split",
        files=[DataFile(name, [Download(f"{folder}/{name}")]) for name in names],
        read=read_parts,
        citations=["massive_steps"],
        terms="Its authors ask for a citation. See its page for the licence.",
    )


CITIES = [_city(city) for city in _CITIES]
