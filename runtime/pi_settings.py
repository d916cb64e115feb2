"""Where Pi's `settings.json` differs from ours: other spellings of what inspan has, and keys that it does not have."""

from inspan.common.json_values import JsonObject

# Pi's own notes to itself, which are no loss.
BOOKKEEPING = (
    "$schema",
    "deviceId",
    "extensionChangelogVersions",
    "lastChangelogVersion",
    "radiusIntroShown",
    "trackingId",
)
# What to use in place of a key that has no effect. The rest, most of them about Pi's screen, are only named.
ALTERNATIVES = {
    "codemode": "tool_search loads deferred tools",
    "notices": "see /cost",
    "packages.autoload": "use `!` and `-` patterns",
    "retry.provider": "use retry.maxRetries and httpIdleTimeoutMs",
    "sessionDir": "use --session-dir",
    "sessionShareDestination": "use /export",
    "showCacheMissNotices": "see /cost",
}


def from_pi_spelling(given: JsonObject) -> JsonObject:
    """The settings with Pi's names and values, present and former, as ours."""
    settings = _renamed(given, "queueMode", "steeringMode")
    if isinstance(retry := settings.get("retry"), dict):
        settings["retry"] = _renamed(retry, "maxAgentDelayMs", "maxDelayMs")
    if settings.get("httpIdleTimeoutMs") == "disabled":
        settings["httpIdleTimeoutMs"] = 0
    skills = settings.get("skills")
    if isinstance(skills, dict) and skills.keys() & {"customDirectories", "enableSkillCommands"}:
        settings["skills"] = skills.get("customDirectories", [])
        if "enableSkillCommands" in skills:
            settings.setdefault("enableSkillCommands", skills["enableSkillCommands"])
    return settings


def _renamed(given: JsonObject, old: str, new: str) -> JsonObject:
    renamed = dict(given)
    if old in renamed:
        renamed.setdefault(new, renamed.pop(old))
    return renamed
