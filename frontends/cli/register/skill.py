"""The skill that teaches an agent to use Strix."""

from __future__ import annotations

from pathlib import Path

from strixcore.errors import BadRequest

from .agents import SERVER


def packaged_skill() -> bytes:
    return Path(__file__).with_name("SKILL.md").read_bytes()


def skill_file(skills: Path) -> Path:
    return skills / SERVER / "SKILL.md"


def installed_skill(file: Path) -> bytes | None:
    """The text of any version of our skill, or None if there is no file."""
    try:
        text = file.read_bytes()
    except FileNotFoundError:
        return None
    if text.strip() and b"sessions_spawn" not in text:
        raise BadRequest("name_taken", f"{file} is another program's skill; rename its folder")
    return text
