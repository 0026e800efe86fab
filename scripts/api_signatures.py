"""Breaks that griffe does not look for: annotations, `async`, overloads and unpacked keywords."""

import ast
from collections.abc import Iterator

import griffe


def changes(name: str, old: griffe.Object, new: griffe.Object) -> Iterator[str]:
    if isinstance(old, griffe.Class) and isinstance(new, griffe.Class):
        before, after = _members(old), _members(new)
        for part in before.keys() & after.keys():
            if before[part].is_public:
                yield from changes(f"{name}.{part}", before[part], after[part])
    elif isinstance(old, griffe.Attribute) and isinstance(new, griffe.Attribute):
        yield from _retyped(name, old.annotation, new.annotation)
    elif isinstance(old, griffe.Function) and isinstance(new, griffe.Function):
        if ("async" in old.labels) != ("async" in new.labels):
            yield f"{name}: {'no longer' if 'async' in old.labels else 'now'} async"
        for was in old.overloads or [old]:
            # Some signature must still take its calls; if none does, the nearest is shown.
            yield from min(([*_unmet(name, was, now)] for now in new.overloads or [new]), key=len)


def _members(record: griffe.Class) -> dict[str, griffe.Object]:
    return {
        name: member
        for owner in (*reversed(record.mro()), record)
        for name, member in owner.members.items()
        if isinstance(member, griffe.Object)
    }


def _unmet(name: str, old: griffe.Function, new: griffe.Function) -> Iterator[str]:
    before, after = dict(_parameters(old)), dict(_parameters(new))
    for key, was in before.items():
        where, now = f"{name}({was.name})", after.get(key)
        if now is None:
            yield f"{where}: parameter was removed"
            continue
        if now.required and not was.required:
            yield f"{where}: parameter is now required"
        yield from _retyped(where, was.annotation, now.annotation)
    for key, now in after.items():
        if key not in before and now.required:
            yield f"{name}({now.name}): parameter was added as required"
    yield from _retyped(f"{name}()", old.returns, new.returns)


def _parameters(function: griffe.Function) -> Iterator[tuple[object, griffe.Parameter]]:
    """Each under what a caller knows it by. `**rest: Unpack[T]` stands for the keys of `T`."""
    kinds = griffe.ParameterKind
    for place, each in enumerate(function.parameters):
        hint = each.annotation
        if (
            isinstance(hint, griffe.ExprSubscript)
            and hint.canonical_name == "Unpack"
            and isinstance(keys := _definition(hint.slice), griffe.Class)
        ):
            yield from _keywords(keys)
        elif each.kind in (kinds.var_positional, kinds.var_keyword):
            yield each.kind, each
        else:
            yield place if each.kind is kinds.positional_only else each.name, each


def _keywords(keys: griffe.Class) -> Iterator[tuple[str, griffe.Parameter]]:
    for owner in (*reversed(keys.mro()), keys):
        total = str(owner.keywords.get("total", True)) == "True"
        for name, key in owner.attributes.items():
            marker = str(key.annotation).partition("[")[0]
            required = marker == "Required" or (total and marker != "NotRequired")
            default = None if required else "..."
            yield name, griffe.Parameter(name, annotation=key.annotation, default=default)


def _retyped(
    where: str, old: str | griffe.Expr | None, new: str | griffe.Expr | None
) -> Iterator[str]:
    if old is not None:
        (was, had), (now, has) = _shape(old), _shape(new)
        if was != now:
            yield f"{where}: was {was}, is {now}"
        elif lost := had - has:
            yield f"{where}: no longer has {', '.join(sorted(lost))}"


def _shape(annotation: str | griffe.Expr | None) -> tuple[str, set[str]]:
    """The text without the values of its Literals, and those apart, since they may grow."""
    tree, values = ast.parse(_spelt_out(annotation)), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("Literal"):
            items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            values.update(map(ast.unparse, items))
            node.slice = ast.Constant(...)
    return ast.unparse(tree).replace("builtins.", ""), values


def _spelt_out(annotation: str | griffe.Expr | None, within: tuple[str, ...] = ()) -> str:
    """With type aliases replaced, since their names are private and their meanings are not."""
    if not isinstance(annotation, griffe.Expr) or isinstance(annotation, griffe.ExprCall):
        return str(annotation)
    if not isinstance(annotation, griffe.ExprName):
        return "".join(_spelt_out(each, within) for each in annotation.iterate(flat=False))
    alias = _definition(annotation)
    if (
        isinstance(alias, griffe.Attribute)
        and "module-attribute" in alias.labels
        and not isinstance(alias.value, griffe.ExprCall)  # a TypeVar
        and alias.path not in within
    ):
        return f"({_spelt_out(alias.value, (*within, alias.path))})"
    return annotation.name


def _definition(word: str | griffe.Expr) -> griffe.Object | None:
    """What a name stands for, if kubekin defines it."""
    if not (isinstance(word, griffe.ExprName) and isinstance(word.parent, griffe.Object)):
        return None
    try:
        found = word.parent.modules_collection[word.canonical_path]
        return found.final_target if isinstance(found, griffe.Alias) else found
    except (KeyError, griffe.AliasResolutionError):
        return None
