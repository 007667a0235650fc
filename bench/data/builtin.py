"""The built-in datasets: what they are and where they come from."""

from dataclasses import dataclass

from bench.data.download import Archive


@dataclass(frozen=True)
class Official:
    """A public dataset."""

    summary: str
    file_name: str
    page: str
    """Where to get it by hand."""
    archives: tuple[Archive, ...] = ()
    rows: int | None = None
    identity: str | None = None
    """`Log.identity` of the official rows. Where that is not known, their number has to do."""
    pipeline: str = "STHGCN"
    """Whose steps lie behind the published figures for the next check-in."""


_TSMC2014 = Archive(
    urls=(
        "http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip",
        "https://huggingface.co/datasets/Davidham3/FourSquare_NYC_TKY/resolve/"
        "96cd1044291c207b5056b6e01012df6a96b7b5fd/dataset_tsmc2014.zip",
    ),
    checksum="sha256:cbe3fdab373d24b09b5fc53509c8958c77ff72b6c1a68589ce337d4f9a80235b",
    members=("dataset_tsmc2014/dataset_TSMC2014_NYC.txt", "dataset_tsmc2014/dataset_TSMC2014_TKY.txt"),
)
_SNAP = "https://snap.stanford.edu/data"

OFFICIAL = {
    "nyc": Official(
        "Foursquare check-ins in New York, 2012–13 (Yang et al., IEEE TSMC 2015)",
        "dataset_TSMC2014_NYC.txt",
        _TSMC2014.urls[0],
        (_TSMC2014,),
        rows=227_428,
        identity="658864c97833646a",
        pipeline="GETNext",
    ),
    "tky": Official(
        "Foursquare check-ins in Tokyo, 2012–13 (Yang et al., IEEE TSMC 2015)",
        "dataset_TSMC2014_TKY.txt",
        _TSMC2014.urls[0],
        (_TSMC2014,),
        rows=573_703,
    ),
    "gowalla": Official(
        "Gowalla check-ins worldwide, with friends, 2009–10 (Cho et al., KDD 2011)",
        "loc-gowalla_totalCheckins.txt.gz",
        f"{_SNAP}/loc-gowalla_totalCheckins.txt.gz",
        # The check-ins come last, so that they are never there without the friends.
        (
            Archive((f"{_SNAP}/loc-gowalla_edges.txt.gz",), "md5:68bce8dc51609fe32bbd95e668aaf65e"),
            Archive((f"{_SNAP}/loc-gowalla_totalCheckins.txt.gz",), "md5:8ebd5ed2dd376d8982987c49429cb9f9"),
        ),
    ),
    "yelp": Official(
        "Reviews of the Yelp Open Dataset, with friends. Download it by hand; choose a --city",
        "yelp_academic_dataset_review.json",
        "https://business.yelp.com/data/resources/open-dataset/",
    ),
}

SUMMARIES = {name: source.summary for name, source in OFFICIAL.items()} | {
    "demo": "A simulated city that needs no download"
}
