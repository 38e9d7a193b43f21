"""Follow host statements and calls. Where a condition is not known both arms are followed, and then joined."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilekit.ide.project.gaps import Gap
from tilekit.ide.project.host import library, operations, signatures, summaries
from tilekit.ide.project.host.expressions import Expressions
from tilekit.ide.project.host.frames import NO_GRID, Findings, HostFrame, Imported, Launch, Launcher, followed
from tilekit.ide.project.host.functions import StaticFunction
from tilekit.ide.project.host.inductor import decorators as inductor
from tilekit.ide.project.host.operations import truth
from tilekit.ide.project.host.values import (
    Closure,
    Constexpr,
    Decorator,
    External,
    HostClass,
    Namespace,
    SourceNode,
    Unknown,
    anything,
    bounded,
    either,
    kind_of,
    same,
)
from tilekit.language import constexpr

BUDGET = 40_000
_DEEPEST_CALLS = 8
_MOST_LAUNCHES_PER_SITE = 64
_TRANSPARENT = frozenset({"staticmethod", "cache", "lru_cache", "wraps", "no_grad", "inference_mode", "fixture"})
_RAISES = re.compile(r"(\b|_)raises|assertRaises")  # pytest's, NumPy's and unittest's
_ANNOTATED_KINDS = {"int": "int", "float": "float", "bool": "bool", "Tensor": "array", "ndarray": "array"}


class Follower(Expressions):
    """With `findings`, it notes the launches that it meets in the file `path`."""

    def __init__(self, findings: Findings | None = None, path: str = "") -> None:
        self.findings, self.path = findings, path
        self.steps = BUDGET
        self._calls: list[ast.AST] = []
        self._guards = 0
        self.attribute_stores = []

    def run(self, statements: Sequence[ast.stmt], frame: HostFrame) -> str:
        """Tells how the block ended: with "return", "break" or "continue", or empty for its last statement."""
        for statement in statements:
            if ending := self._execute(statement, frame):
                return ending
        return ""

    def _execute(self, node: ast.stmt, frame: HostFrame) -> str:
        match node:
            case ast.Assign(targets=targets, value=value):
                result = self.evaluate(value, frame)
                for target in targets:
                    self.assign(target, result, frame)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.assign(target, self.evaluate(value, frame), frame)
            case ast.AugAssign(target=target, op=operator, value=value):
                result = self.operate(operator, self.evaluate(target, frame), self.evaluate(value, frame))
                self.assign(target, result, frame)
            case ast.Expr(value=ast.Call() as call) if summaries.changed_owner(node):
                self._mutate(summaries.changed_owner(node), call, frame)
            case ast.Expr(value=value):
                self.evaluate(value, frame)
            case ast.Return(value=returned):
                frame.returns.append((tuple(frame.conditions), self.evaluate(returned, frame)))
                return "return"
            case ast.Raise():
                return "return"
            case ast.Assert(test=test):
                return "return" if truth(self.evaluate(test, frame)) is False else ""
            case ast.Break() | ast.Continue():
                return type(node).__name__.lower()
            case ast.If(test=test, body=body, orelse=otherwise):
                return self._branch(self.evaluate(test, frame), body, otherwise, frame)
            case _:
                return self._structure(node, frame)
        return ""

    def _structure(self, node: ast.stmt, frame: HostFrame) -> str:
        match node:
            case ast.Import() | ast.ImportFrom():
                frame.variables |= imports_of(node, frame)
            case ast.FunctionDef():
                frame.variables[node.name] = self._define(node, frame)
            case ast.ClassDef():
                body = HostFrame(frame.module, frame.look_up, frame.function)
                self.run([each for each in node.body if isinstance(each, ast.FunctionDef)], body)
                frame.variables[node.name] = HostClass(node, body.variables | _enum_members(node))
            case ast.For() | ast.While():
                return self._loop(node, frame)
            case ast.With(items=items, body=body_statements):
                self._forget(summaries.bound_names(ast.With(items, [])), frame)
                expects = any(_RAISES.search(summaries.dotted_name(item.context_expr)) for item in items)
                return self._guarded(body_statements, frame) if expects else self.run(body_statements, frame)
            case ast.Try():
                return self._try(node, frame)
            case _:
                self._forget(summaries.bound_names(node), frame)
                for case in getattr(node, "cases", ()):
                    self._branch(anything(), case.body, [], frame)
        return ""

    def _forget(self, names: frozenset[str], frame: HostFrame) -> None:
        for name in names:
            kind = kind_of(frame.variables.get(name))
            frame.variables[name] = anything(kind if kind != "int" else "", frame.variables.get(name))

    def _mutate(self, name: str, call: ast.Call, frame: HostFrame) -> None:
        assert isinstance(call.func, ast.Attribute)
        owner = self.evaluate(call.func.value, frame)
        if isinstance(owner, External | Namespace):
            frame.variables[name] = owner
            return
        match call.func.attr, owner, self.spread(call.args, frame)[0]:
            case ("append", tuple(), (item,)):
                frame.variables[name] = bounded((*owner, item))
            case ("extend", tuple(), (tuple() as items,)):
                frame.variables[name] = bounded(owner + items)
            case ("update", dict(), (dict() as more,)) if not call.keywords:
                frame.variables[name] = bounded(owner | more)
            case _:
                frame.variables[name] = anything()

    def _arm(self, condition: Any, statements: Sequence[ast.stmt], frame: HostFrame) -> tuple[str, dict[str, Any]]:
        before, frame.variables = frame.variables, dict(frame.variables)
        frame.conditions.append(condition)
        ending = self.run(statements, frame)
        frame.conditions.pop()
        frame.may_have_jumped |= ending in ("break", "continue")
        after, frame.variables = frame.variables, before
        return ending, after

    def _branch(self, condition: Any, body: Sequence[ast.stmt], otherwise: Sequence[ast.stmt], frame: HostFrame) -> str:
        if truth(condition) is not None:
            return self.run(body if truth(condition) else otherwise, frame)
        left_ending, left = self._arm(condition, body, frame)
        right_ending, right = self._arm(operations.negation(condition), otherwise, frame)
        if left_ending or right_ending:
            frame.variables = right if left_ending else left
            return left_ending and right_ending and min(left_ending, right_ending)
        for name in left | right:
            sides = [arm[name] for arm in (left, right) if name in arm]
            if len(sides) == 1 and frame.function is None:
                with contextlib.suppress(KeyError):
                    sides.insert(name in left, frame.outer(name))
            is_same = same(sides[0], sides[-1])
            frame.variables[name] = sides[0] if is_same else either(condition, *map(followed, sides))
        return ""

    def _loop(self, node: ast.For | ast.While, frame: HostFrame) -> str:
        items = self.evaluate(node.iter, frame) if isinstance(node, ast.For) else None
        names = summaries.bound_names(node)
        if isinstance(node, ast.For) and isinstance(items, tuple | dict):
            outer, frame.may_have_jumped = frame.may_have_jumped, False
            ending = ""
            for item in items:
                self.assign(node.target, item, frame)
                ending = self.run(node.body, frame)
                if ending in ("break", "return") or frame.may_have_jumped or self.steps < 0:
                    break
            is_exact, frame.may_have_jumped = not frame.may_have_jumped and self.steps >= 0, outer
            if is_exact:
                return "return" if ending == "return" else "" if ending == "break" else self.run(node.orelse, frame)
        self._forget(names, frame)
        if (
            isinstance(node, ast.For)
            and isinstance(node.iter, ast.Call)
            and summaries.dotted_name(node.iter) == "range"
        ):
            self.assign(node.target, anything("int", 0), frame)
        outer = frame.may_have_jumped
        self._arm(anything(), node.body, frame)
        frame.may_have_jumped = outer
        self._forget(names, frame)
        return ""

    def _guarded(self, statements: Sequence[ast.stmt], frame: HostFrame) -> str:
        self._guards += 1
        self._branch(anything(), statements, [], frame)
        self._guards -= 1
        return ""

    def _try(self, node: ast.Try, frame: HostFrame) -> str:
        imports = [each for each in node.body if isinstance(each, ast.Import | ast.ImportFrom)]
        imported = [followed(value) for each in imports for value in imports_of(each, frame).values()]
        is_sure = all(isinstance(each, ast.Import | ast.ImportFrom | ast.Assign) for each in node.body)
        if not node.handlers or (is_sure and imported and all(map(_surely_imports, imported))):
            ending = self.run([*node.body, *node.orelse], frame)
        else:
            self._guards += 1
            ending = self._branch(anything(), [*node.body, *node.orelse], node.handlers[0].body, frame)
            self._guards -= 1
        return self.run(node.finalbody, frame) or ending

    def _define(self, node: ast.FunctionDef, frame: HostFrame) -> Any:
        result: Any = Closure(node, frame)
        for decorator in reversed(node.decorator_list):
            result = self._decorated(result, decorator, frame)
        if isinstance(result, StaticFunction):
            self._note(result)
        return result

    def _note(self, function: StaticFunction) -> None:
        function.module.functions[function.node] = function

    def _decorated(self, target: Any, node: ast.expr, frame: HostFrame) -> Any:
        site = SourceNode(frame.module.source, node)
        head = self.evaluate(node.func if isinstance(node, ast.Call) else node, frame)
        is_ours = isinstance(head, Decorator) or (isinstance(head, External) and head.library == "triton")
        if is_ours or head is constexpr:
            decorator = self.evaluate(node, frame) if isinstance(node, ast.Call) else head
            return self.apply(decorator, (target,), {}, site)
        if isinstance(target, StaticFunction):
            keywords = self._keywords(node, frame)[0] if isinstance(node, ast.Call) else {}
            if inductor.is_inductors(head):
                return inductor.decorated(target, keywords, site)
            return target.wrapped(Decorator("foreign", keywords, site))
        if isinstance(target, Closure) and summaries.dotted_name(node).rpartition(".")[2] not in _TRANSPARENT:
            return replace(target, is_opaque=True)
        return target

    def _keywords(self, node: ast.Call, frame: HostFrame) -> tuple[dict[str, Any], bool]:
        """The keyword arguments, and whether `**` may add to them."""
        keywords, is_open = {}, False
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, frame)
            if keyword.arg is not None:
                keywords[keyword.arg] = value
            elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
                keywords |= value
            else:
                is_open = True
        return keywords, is_open

    def call(self, node: ast.Call, frame: HostFrame) -> Any:
        callee, site = self.evaluate(node.func, frame), SourceNode(frame.module.source, node)
        arguments, has_more_arguments = self.spread(node.args, frame)
        keywords, has_more_keywords = self._keywords(node, frame)
        is_open = has_more_arguments or has_more_keywords
        if self.findings is not None and isinstance(node.func, ast.Subscript):
            self.findings.reached.add(node)
        launchers = callee.operands if isinstance(callee, Unknown) and callee.operator == "one of" else (callee,)
        if isinstance(callee, StaticFunction):
            launchers = (Launcher(callee, NO_GRID),)
        if isinstance(launchers[0], Launcher):
            may_fail = self._guards > 0 or len(launchers) > 1
            is_open |= any(keyword.arg is None for keyword in node.keywords)
            for each in launchers:
                how = frame.function, is_open, may_fail, frame.entry
                self._record(Launch(each.function, site, each.grid, arguments, keywords, *how))
            return anything()
        if is_open and callee not in (External("triton.autotune"), External("triton.jit")):
            return anything()
        if has_more_keywords:
            keywords["**"] = anything()
        return self.apply(callee, arguments, keywords, site)

    def _record(self, launch: Launch) -> None:
        if self.findings is not None and launch.site.source.path == self.path:
            launches = self.findings.launches.setdefault(launch.node, {})
            key = (
                launch.function,
                launch.may_fail,
                signatures.signature((launch.grid, launch.arguments, launch.keywords), {}),
            )
            if len(launches) < _MOST_LAUNCHES_PER_SITE:
                launches.setdefault(key, launch)
            elif key not in launches:
                reason = f"only the first {_MOST_LAUNCHES_PER_SITE} sets of arguments of this launch were tried"
                self.findings.gaps.append(Gap.at(launch.span, reason))

    def apply(
        self, callee: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], site: SourceNode | None = None
    ) -> Any:
        callee = operations.unwrapped(callee)
        target = arguments[0] if len(arguments) == 1 else None
        if callee == External("triton.jit") and isinstance(target, Closure) and site is not None:
            callee, keywords = Decorator("jit", keywords, site), {}
        if isinstance(callee, Decorator):
            if callee.kind == "jit" and isinstance(target, Closure) and isinstance(target.node, ast.FunctionDef):
                function = StaticFunction(target.node, target.frame, (callee,))
                self._note(function)
                return function
            # Under `@jit` is the wrong place for the others, but the function is still a kernel to analyse.
            return target.wrapped(callee) if isinstance(target, StaticFunction) else target or anything()
        if isinstance(callee, Closure):
            return self._enter(callee, arguments, keywords)
        return library.call(callee, arguments, keywords, site)

    def _enter(self, closure: Closure, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        node, source = closure.node, closure.frame.module.source
        is_too_deep = node in self._calls or len(self._calls) >= _DEEPEST_CALLS or self.steps < 0
        launches = isinstance(node, ast.FunctionDef) and summaries.subscripted_calls(node, source)
        if closure.is_opaque or is_too_deep or (launches and source.path != self.path):
            return anything()
        signature = node.args
        names = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        given = dict(zip(names, arguments, strict=False))
        known = {*names, *(each.arg for each in signature.kwonlyargs)}
        given |= {name: value for name, value in keywords.items() if name in known}
        if signature.vararg:
            given[signature.vararg.arg] = arguments[len(names) :]
        if signature.kwarg:
            given[signature.kwarg.arg] = {name: value for name, value in keywords.items() if name not in known}
        for name, default in summaries.defaults_of(signature).items():
            if name not in given:
                given[name] = self.evaluate(default, closure.frame)
        return self.run_function(closure, given)

    def run_function(self, closure: Closure, given: dict[str, Any]) -> Any:
        """Parameters that are not `given` are unknown."""
        node, outer = closure.node, closure.frame
        frame = HostFrame(outer.module, outer.seen_from_inside, node, given, entry=(closure, dict(given)))
        defaults = summaries.defaults_of(node.args)
        signature = node.args
        for each in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs, signature.vararg, signature.kwarg):
            if each is not None and each.arg not in given:
                given[each.arg] = _unknown_parameter(each, defaults.get(each.arg))
        if self.findings is not None:
            self.findings.reached.add(node)
        self._calls.append(node)
        try:
            if isinstance(node, ast.Lambda):
                return self.evaluate(node.body, frame)
            if not self.run(node.body, frame):
                frame.returns.append(((), None))
        finally:
            self._calls.pop()
        if not frame.returns or "yield" in summaries.words(node, outer.module.source):
            return anything()
        result = frame.returns[-1][1]
        for conditions, value in reversed(frame.returns[:-1]):
            condition = conditions[0] if conditions else anything()
            for other in conditions[1:]:
                condition = either(condition, other, False)
            result = either(condition, value, result)
        return result


def _enum_members(node: ast.ClassDef) -> dict[str, Constexpr]:
    """Like a constexpr, a member is a constant with a `.value`."""
    members = {}
    for statement in node.body if any(summaries.dotted_name(base).endswith("Enum") for base in node.bases) else ():
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=int() | str() as value)):
                members[name] = Constexpr(value)
    return members


def _surely_imports(value: Any) -> bool:
    if isinstance(value, External):
        return value.library == "torch" or (value.library == "triton" and value.name.count(".") <= 1)
    return not isinstance(value, Unknown)


def _unknown_parameter(parameter: ast.arg, default: ast.expr | None) -> Unknown:
    example = default.value if isinstance(default, ast.Constant) else None
    annotation = summaries.dotted_name(parameter.annotation) if parameter.annotation else ""
    return anything(_ANNOTATED_KINDS.get(annotation.rpartition(".")[2]) or kind_of(example).replace("int", ""), example)


def imports_of(node: ast.Import | ast.ImportFrom, frame: HostFrame) -> dict[str, Imported]:
    if isinstance(node, ast.ImportFrom):
        named = (alias for alias in node.names if alias.name != "*")
        return {
            each.asname or each.name: Imported(frame.module, node.module or "", node.level, each.name) for each in named
        }
    tops = {alias.asname or alias.name.partition(".")[0]: alias for alias in node.names}
    return {name: Imported(frame.module, alias.name if alias.asname else name) for name, alias in tops.items()}
