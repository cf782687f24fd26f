"""lint-imports orders the packages. This orders every module."""

import pkgutil
from graphlib import TopologicalSorter

import grimp

import dpdgen


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("dpdgen", cache_dir=None)  # with imports in functions and under TYPE_CHECKING
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # its CycleError names the modules
    assert order.index("dpdgen.instruments.receivers") < order.index("dpdgen.instruments.settings")


def test_no_module_hides_a_public_name_once_it_is_imported():
    assert {module.name for module in pkgutil.iter_modules(dpdgen.__path__)}.isdisjoint(dpdgen.__all__)
