"""Finds what a session has to work with when its tools cannot see the user's own files.

What is the user's is read on this machine, and the skills among it are copied to the workspace. What is the
project's is read where the tools run, except for a synced copy: its origin is here, and a machine
that was only given some work does not get to say which code the fleet runs.
"""

from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import TypeVar

from msgspec.structs import replace

from inspan.actors.coordinator.core.refusals import WorkspaceUnavailable
from inspan.actors.coordinator.workers.registry import WorkerRegistry
from inspan.actors.coordinator.workspace.router import WorkspaceRouter
from inspan.bus.messages.workspace_queries import NOWHERE, DescribeWorkspace, DiscoverResources, Discovery
from inspan.bus.messages.workspace_sync import PackSkills, UnpackSkills
from inspan.bus.model.caller import Caller
from inspan.bus.model.config import Config
from inspan.bus.model.placement import SharedCopy, SyncedCopy
from inspan.bus.model.resources import Resources, ResourceSet, Skill

T = TypeVar("T")


async def discover_isolated(
    workers: WorkerRegistry, router: WorkspaceRouter, config: Config, caller: Caller, request: DiscoverResources
) -> Discovery:
    """Discover for a remote or sandboxed workspace. While it is out of reach, this gives what is known without it."""
    is_copy = isinstance(config.placement, SyncedCopy | SharedCopy)
    own = await workers.ask("executor", request if is_copy else replace(request, cwd=NOWHERE), caller=caller)
    own = replace(own, resources=replace(own.resources, manual=""))
    try:
        own = await _with_skills_copied(workers, router, config, own, caller)
        if is_copy:
            await router.query(DescribeWorkspace("", "", caller), caller, config)  # fails if a sandbox cannot be had
            return own
        trusted = request.resources.trust
        without = request.resources.without
        asked = DiscoverResources("", NOWHERE, request.instructions, Resources(without=without, trust=trusted))
        project = await router.query(asked, caller, config)
    except WorkspaceUnavailable:
        return own
    return _merged(own, project if trusted else replace(project, resources=ResourceSet(project.resources.needs_trust)))


async def _with_skills_copied(
    workers: WorkerRegistry, router: WorkspaceRouter, config: Config, own: Discovery, caller: Caller
) -> Discovery:
    skills = own.resources.skills
    if not skills or not router.executor(config):
        return own
    files, warnings = await workers.ask("executor", PackSkills(tuple(skill.path for skill in skills)), caller=caller)
    folder = await router.ask(UnpackSkills(files), config)
    copies = tuple(replace(skill, path=f"{folder}/{n}/{PurePath(skill.path).name}") for n, skill in enumerate(skills))
    return replace(own, warnings=own.warnings + warnings, resources=replace(own.resources, skills=copies))


def _merged(own: Discovery, project: Discovery) -> Discovery:
    ours = own.resources
    theirs = project.resources
    named: list[Skill] = [skill for skill in ours.skills if skill.scope == "flag"]
    templates = [template for template in ours.templates if template.entry.scope == "flag"]
    found = replace(
        theirs,
        skills=_first_of_each((*named, *theirs.skills, *ours.skills), lambda skill: skill.name),
        templates=_first_of_each((*templates, *theirs.templates, *ours.templates), lambda each: each.entry.name),
        themes=_first_of_each((*theirs.themes, *ours.themes), lambda theme: theme.name),
        system_prompt=theirs.system_prompt or ours.system_prompt,
        append_system_prompt=theirs.append_system_prompt or ours.append_system_prompt,
        manual="",
    )
    instructions = tuple(dict.fromkeys(own.instructions + project.instructions))
    return Discovery(own.tools, instructions, own.warnings + project.warnings, found)


def _first_of_each(items: Iterable[T], name_of: Callable[[T], str]) -> tuple[T, ...]:
    first: dict[str, T] = {}
    for item in items:
        first.setdefault(name_of(item), item)
    return tuple(first.values())
