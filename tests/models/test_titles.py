import ast

from bench.registry import registered_models


def test_each_model_has_a_title_of_its_own_that_can_be_read_without_importing_it():
    specs = [spec for spec in registered_models().values() if spec.is_ours]
    for spec in specs:
        assignments = [node for node in ast.walk(ast.parse(spec.file.read_bytes())) if isinstance(node, ast.Assign)]
        literals = [ast.literal_eval(node.value) for node in assignments if ast.unparse(node.targets[0]) == "title"]
        assert literals == [spec.load().title], spec.name
    assert len({spec.load().title for spec in specs} - {""}) == len(specs)
