"""Which values are secrets, to be masked in tool output."""

import re

# What people write where a server wants no key. Masking these would garble ordinary output.
_PLACEHOLDER = re.compile(
    r".{0,7}|(sk-)?(no|not|dummy|fake|your|empty)[-_ ]?(api)?[-_ ]?(key)?[-_ ]?(needed|required|used|here)?"
    r"|lm[-_ ]?studio|llama[-_.]?cpp|llama-server|placeholder|anything|whatever|changeme|localhost|x+",
    re.IGNORECASE,
)


def is_credential_header(name: str) -> bool:
    return any(word in name.lower() for word in ("auth", "key", "token", "secret"))


def without_scheme(header: str) -> str:
    return re.sub(r"(?i)^(bearer|basic|token) +", "", header)


def is_secret(key: str) -> bool:
    return not _PLACEHOLDER.fullmatch(key)
