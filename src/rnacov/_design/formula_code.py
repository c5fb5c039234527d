"""The Python code inside a formula term, such as `cr(age, df=4)`.

Terms can come from a file through `get.covariates`, so only arithmetic on columns is allowed.
"""

import ast

import numpy as np

from rnacov._core.errors import InputError

_ARITHMETIC = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
_MODULES = {
    "np": {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    | {"clip", "mean", "median", "pi", "round", "std", "where"},
    "contr": {"SAS", "diff", "helmert", "poly", "sum", "treatment"},
}


def find_referenced_columns(code: str) -> set[str]:
    """Return the columns that `code` uses. Raise if it has syntax or a function that is not allowed."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.code import sanitize_variable_names

    quoted: dict[str, str] = {}  # Maps placeholders to the names in backticks.
    functions = {"abs", *TRANSFORMS} - {"Q", "hashed", *_MODULES}

    def visit_node(node: ast.AST, is_called: bool = False) -> set[str]:
        match node:
            case ast.Attribute(ast.Name(module), name) if name in _MODULES.get(module, ()):
                return set()
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return {name}
            case ast.Name(name) if is_called and name in functions:
                return set()
            case ast.Call(function, arguments, keywords) if not is_called:
                return visit_node(function, is_called=True).union(*map(visit_node, [*arguments, *keywords]))
            case ast.Name(name) if not is_called:
                return {quoted.get(name, name)}
        if is_called or not isinstance(node, _ARITHMETIC):
            raise InputError(
                f"A formula cannot use {ast.unparse(node)!r}. It may have columns (in backticks if their "
                "names have dots or spaces), arithmetic, formulaic's transforms and NumPy functions such as "
                "np.log. Compute anything else into a column of obs first."
            )
        return set().union(*map(visit_node, ast.iter_child_nodes(node)))

    return visit_node(ast.parse(sanitize_variable_names(code, {}, quoted), mode="eval"))
