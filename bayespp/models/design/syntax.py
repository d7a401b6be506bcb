"""A formula's tokens and calls, and a cursor over them."""

import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from bayespp.errors import SpecError
from bayespp.tables import Table

NAME_CHARACTER = r"[^\s~+\-*:(),|`^/=]"
NAME = re.compile(rf"`[^`]+`|{NAME_CHARACTER}+")
NUMERAL = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
TOKEN = re.compile(rf"{NAME.pattern}|\*\*|\|\||==|\S")
_KEYWORD = re.compile(r"([A-Za-z][\w.]*)\s*=(?!=)\s*(.*)", re.DOTALL)
# What is meant by a sign that has no place where it stands; the first match counts.
_SIGNS = {
    "%in%": "For b within a, write a + a:b, or (1 | a/b) to pool them",
    "/": "For a ratio, write I(a / b). For b within a, write a + a:b, or (1 | a/b) to pool them",
    "[<>]|==|!$": "Put a comparison inside I(), as in I(x > 0)",
    r"\|": "Put a group term in parentheses, as in (1 | group)",
    f"^{NUMERAL.pattern}$": "Put arithmetic inside I(), as in I(2 * x)",
}


class Call(NamedTuple):
    """The arguments are text, as it was typed."""

    function: str
    arguments: list[str]
    keywords: dict[str, str]
    text: str

    @classmethod
    def at(cls, tokens: Sequence[re.Match[str]], start: int) -> "Call | None":
        """The call that begins at this token, if one does and is closed."""
        if [token[0] for token in tokens[start + 1 : start + 2]] != ["("]:
            return None
        source, depth, begin = tokens[start].string, 0, tokens[start + 1].end()
        arguments, keywords = [], {}
        for token in (tokens[at] for at in range(start + 1, len(tokens))):
            depth += (token[0] == "(") - (token[0] == ")")
            if not depth or (depth == 1 and token[0] == ","):
                argument, begin = source[begin : token.start()].strip(), token.end()
                if named := _KEYWORD.fullmatch(argument):
                    keywords[named[1]] = named[2]
                else:
                    arguments.append(argument)
            if not depth:
                return cls(
                    tokens[start][0], arguments, keywords, source[tokens[start].start() : begin]
                )
        return None

    @classmethod
    def of(cls, text: str) -> "Call | None":
        """The call that is the whole of this text, if it is one."""
        call = cls.at(list(TOKEN.finditer(text)), 0)
        return call if call and call.text == text else None

    def bound(self, *names: str) -> dict[str, str] | None:
        """The arguments by name, matched as in R; None if there are others."""
        free = [name for name in names if name not in self.keywords]
        if len(self.arguments) > len(free) or self.keywords.keys() - set(names):
            return None
        return dict(zip(free, self.arguments, strict=False)) | self.keywords


class Reader:
    def __init__(self, text: str, table: Table) -> None:
        self.text, self.table = text, table
        self.tokens, self.position = list(TOKEN.finditer(text)), 0
        self._refuse_unquoted_names()

    def next(self, ahead: int = 0) -> str:
        at = self.position + ahead
        return self.tokens[at][0] if at < len(self.tokens) else ""

    def take(self) -> str:
        token = self.next()
        self.position += 1
        return token

    def accept(self, *tokens: str) -> str:
        return self.take() if self.next() in tokens else ""

    def expect(self, token: str) -> None:
        if self.next() != token:
            self._unexpected(repr(token) if token else "+ or the end")
        self.take()

    def column(self) -> str:
        token = self.next()
        if not NAME.fullmatch(token) or (_remedy(token) and not self.table.has(token)):
            self._unexpected("a column")
        return self.table.find(self.take().strip("`"))

    def call(self) -> Call | None:
        """Takes a call, if one comes next."""
        if self.next(1) == self.next(2) == ":":  # an R package, as in splines::ns
            self.position += 3
        if self.next(1) != "(" or not NAME.fullmatch(self.next()):
            return None
        if not (call := Call.at(self.tokens, self.position)):
            self.fail(f"ends where the ')' of {self.next()}( belongs")
        self.position += len(TOKEN.findall(call.text))
        return call

    def column_in(self, argument: str) -> str | None:
        """The column that an argument names; None if it is more than a name, as x>0 is."""
        name = argument.strip("`")
        is_name = NAME.fullmatch(argument) and (not _remedy(argument) or self.table.has(name))
        return self.table.find(name) if is_name else None

    def fail(self, problem: str) -> NoReturn:
        text = self.text if len(self.text) < 120 else self.text[:117] + "..."
        raise SpecError(f"The formula {text!r} {problem}{'' if problem.endswith('?') else '.'}")

    def _unexpected(self, wanted: str) -> NoReturn:
        found = f"has {self.next()!r}" if self.next() else "ends"
        remedy = _remedy(self.next()) or "Put a name with spaces or signs in backticks"
        self.fail(f"{found} where {wanted} belongs" + f". {remedy}" * bool(self.next()))

    def _refuse_unquoted_names(self) -> None:
        """`debt-ratio` would otherwise be read as debt minus ratio."""
        unquoted = re.sub(r"`[^`]*`", "`", self.text)
        for name in self.table.names:
            if name in unquoted and len(TOKEN.findall(name)) > 1:
                alone = rf"(?<!{NAME_CHARACTER}){re.escape(name)}(?!{NAME_CHARACTER})"
                if re.search(alone, unquoted):
                    self.fail(f"needs backticks around the column's name: `{name}`")


def _remedy(token: str) -> str:
    remedies = (remedy for sign, remedy in _SIGNS.items() if re.search(sign, token))
    return "" if token.startswith("`") else next(remedies, "")
