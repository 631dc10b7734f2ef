"""Rearrange formulas so that as little as possible is worked out for each point.

A formula is seen as a sum of terms, each a factor that depends on the parameters alone times a part that depends on the
data. Factors are then multiplied and added once for each state, and each term costs one multiply-add. Products of sums
are never expanded, so a difference such as y − mean is still taken before it is squared.
"""

from collections.abc import Collection

from gpuhmm.device.expressions import DATA, ONE, ZERO, Expression, apply, formula, in_order

Terms = dict[Expression, Expression]  # each part's factor; the part ONE has the constant
TRUTHS = ("less", "equal")  # their results are 0 or 1, which one float holds
FEW_TERMS = 4  # a longer sum is worked out once, and not again within each sum that holds it


class Simplifier:
    def __init__(self, features: Collection[Expression], in_range: bool) -> None:
        """The `features` are taken as they are.

        With `in_range` the factors must fit in float32 as the author's own do, so powers of them are not formed.
        """
        self._features = set(features)
        self._in_range = in_range
        self._terms: dict[Expression, Terms] = {}
        self._products: dict[tuple[int, ...], Expression] = {}  # by the sorted numbers of their parts
        self._numbers: dict[Expression, tuple[int, ...]] = {}

    def simplified(self, result: Expression) -> Expression:
        return total(self._opened(self.terms(result)))

    def terms(self, result: Expression) -> Terms:
        for node in in_order([result], lambda node: node in self._terms or self._is_plain(node)):
            if node not in self._terms:
                self._terms[node] = self._find_terms(node)
        return self._terms[result]

    def _is_plain(self, node: Expression) -> bool:
        return node in self._features or not node.depends & DATA

    def _find_terms(self, node: Expression) -> Terms:
        if self._is_plain(node):
            return {node: ONE} if node.depends & DATA else {ONE: node}
        parts = [self._terms[part] for part in node.parts]
        if _is_logical(node):  # a vast factor on it must still give an exact 0
            return {apply(node.operation, *map(total, parts)): ONE}
        if node.operation == "add":
            return _added(*map(self._opened, parts))
        if node.operation == "subtract":
            return _added(self._opened(parts[0]), _scaled(self._opened(parts[1]), formula(-1)))
        if node.operation == "multiply":
            return self._multiplied(*parts)
        built = apply(node.operation, *map(total, parts))
        return {built: ONE} if built.depends & DATA else {ONE: built}

    def _opened(self, terms: Terms) -> Terms:
        """With a short sum that has been scaled as a whole written out."""
        if len(terms) > FEW_TERMS:
            return {total(terms): ONE}
        found: Terms = {}
        for part, factor in terms.items():
            inner = self._terms.get(part, {})
            opens = 1 < len(inner) <= FEW_TERMS and all(self._may_merge(factor, *term) for term in inner.items())
            found = _added(found, _scaled(inner, factor) if opens else {part: factor})
        return found

    def _may_merge(self, factor: Expression, part: Expression, other: Expression) -> bool:
        """Whether two factors of a part may become one."""
        return not (self._in_range and factor.depends and other.depends) or part is ONE or part in self._features

    def _multiplied(self, left: Terms, right: Terms) -> Terms:
        first, first_factor = self._as_one_term(left)
        second, second_factor = self._as_one_term(right)
        if first is ONE:
            return self._rescaled(second, second_factor, first_factor)
        if second is ONE:
            return self._rescaled(first, first_factor, second_factor)
        if self._in_range:
            return {self._product(total(left), total(right)): ONE}
        return {self._product(first, second): first_factor * second_factor}

    def _rescaled(self, part: Expression, factor: Expression, by: Expression) -> Terms:
        return {part: by * factor} if self._may_merge(by, part, factor) else {factor * part: by}

    def _as_one_term(self, terms: Terms) -> tuple[Expression, Expression]:
        if len(terms) == 1:
            return next(iter(terms.items()))
        self._terms.setdefault(whole := total(terms), terms)
        return whole, ONE

    def _product(self, first: Expression, second: Expression) -> Expression:
        """The same parts in any order give one formula."""
        numbers = [self._numbers.setdefault(part, (len(self._numbers),)) for part in (first, second)]
        key = tuple(sorted(numbers[0] + numbers[1]))
        product = self._products.setdefault(key, first * second)
        self._numbers.setdefault(product, key)
        return product


def total(terms: Terms) -> Expression:
    """As a chain of multiply-adds, which starts from the constant or from a term that needs no multiplying."""
    found = terms.get(ONE, ZERO)
    for part, factor in sorted(terms.items(), key=lambda term: term[1] is not ONE):
        if part is not ONE:
            plain = factor is ONE or factor is ZERO or found is ZERO
            found = found + factor * part if plain else apply("multiply_add", factor, part, found)
    return found


def _added(left: Terms, right: Terms) -> Terms:
    return left | {part: left.get(part, ZERO) + factor for part, factor in right.items()}


def _scaled(terms: Terms, by: Expression) -> Terms:
    return {part: by * factor for part, factor in terms.items()}


def _is_logical(node: Expression) -> bool:
    """Whether it is arithmetic on truths alone, as "not" and "or" are."""
    if node.operation not in ("add", "subtract", "multiply"):
        return False
    return all(part is ONE or part.operation in TRUTHS or _is_logical(part) for part in node.parts)
