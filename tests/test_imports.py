from graphlib import TopologicalSorter

import grimp


def test_no_import_circle():
    """Imports inside a function or under `TYPE_CHECKING` count too."""
    graph = grimp.build_graph("diversekit", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
