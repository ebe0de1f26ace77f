"""The core stays easy to read: small classes, few long decisions, and no long rows of unnamed arguments."""

import ast
from pathlib import Path

from radon.visitors import ComplexityVisitor

import bridge.core

MOST_FIELDS = 22
MOST_POSITIONAL_ARGUMENTS = 6
HIGH_COMPLEXITY, MOST_COMPLEX_SHARE = 10, 0.05

ROOT = Path(bridge.core.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def nodes(kind):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def test_no_class_is_a_bag_of_fields():
    fields = {
        f"{path} {node.name}": sum(isinstance(line, ast.AnnAssign) for line in node.body)
        for path, node in nodes(ast.ClassDef)
    }
    assert fields["state.py State"] and not {name: count for name, count in fields.items() if count > MOST_FIELDS}


def test_few_functions_are_complex():
    functions = [(path, ComplexityVisitor.from_ast(node).functions[0]) for path, node in nodes(ast.FunctionDef)]
    found = [f"{path} {each.name}: {each.complexity}" for path, each in functions if each.complexity > HIGH_COMPLEXITY]
    assert len(found) / len(functions) <= MOST_COMPLEX_SHARE, "\n".join(found)


def test_long_calls_name_their_arguments():
    long = [f"{path}:{node.lineno}" for path, node in nodes(ast.Call) if len(node.args) > MOST_POSITIONAL_ARGUMENTS]
    assert not long
