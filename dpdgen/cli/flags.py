"""Below the command line, a message names an option by its Python keyword in backticks. Here it becomes a flag."""

import re
from collections.abc import Container


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def with_flags(text: str, keywords: Container[str]) -> str:
    """`max_flops` becomes --max-flops, `align=False` --no-align, and `model='pnn'` --model pnn."""

    def spelled(match: re.Match[str]) -> str:
        keyword, value = match[1], match[2]
        if keyword not in keywords:
            return match[0]
        if keyword == "data":
            return "DATA"
        if value in (None, "True", "False"):
            return flag(f"no_{keyword}" if value == "False" else keyword)
        return f"{flag(keyword)} {value}"

    return re.sub(r"`(\w+)(?:='?(\w+)'?)?`", spelled, text)
