from dataclasses import replace

from bench.kit.knowledge import poi_attributes


def test_work_is_shared_for_one_log_and_equal_arguments_only(town):
    train = replace(town["next"].train)
    first = poi_attributes(train, 0.5, 4)
    assert poi_attributes(train, 2, 4).triples.shape != first.triples.shape
    assert poi_attributes(train, 0.5, 4) is first
    assert poi_attributes(replace(train), 0.5, 4) is not first
    for cell_km in (1, 3):
        poi_attributes(train, cell_km, 4)
    assert poi_attributes(train, 0.5, 4) is not first
