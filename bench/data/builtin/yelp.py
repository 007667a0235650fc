"""The Yelp Open Dataset."""

from bench.data.spec import DataFile, DatasetSpec

YELP = DatasetSpec(
    name="yelp",
    summary="Reviews of the Yelp Open Dataset, with friends. Download it by hand; choose a --city",
    files=[DataFile("yelp_academic_dataset_review.json")],
    page="https://business.yelp.com/data/resources/open-dataset/, with the files of businesses and users,",
    terms="It is for non-commercial use and may not be passed on. Yelp asks to see findings before they are published.",
)
