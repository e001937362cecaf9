"""Running git: as a child on pipes, with bounded output and time, and by default with no hooks."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping

from strixcore.errors import BadRequest, Unavailable
from strixcore.limits import GIT_OUTPUT_BYTES, GIT_SECONDS

from .. import tasks
from ..dispatch import Call
from ..link.stream import ByteStream, Child, Pipes
from ..sessions.starting import command_environment, existing_folder
from ..shells.attributes import Attributes
from ..shells.variables import user_shell

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

# A caller that runs in a git hook or alias has these, and they would point at its repository.
_OF_ONE_REPOSITORY = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|INDEX_FILE|PREFIX|NAMESPACE|CONFIG(_PARAMETERS)?"
    r"|.*OBJECT_DIRECTOR.*|SHALLOW_FILE|GRAFT_FILE|QUARANTINE_PATH|.*_PATHSPECS|DIFF_OPTS)"
)
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_SETTINGS = {"safe.bareRepository": "all"}
_NOTHING_ELSE_RUNS = {
    **_SETTINGS,
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
_LONGEST_BRANCH = 200
_COMPLAINT_BYTES = 1_500
# A hook may leave a program behind that keeps stderr open.
_LAST_WORDS_SECONDS = 0.2


class GitFailed(Unavailable):
    def __init__(self, command: str, status: int, said: str) -> None:
        super().__init__("git_failed", f"`git {command}` failed: {said or f'exit code {status}'}")
        self.status, self.said = status, said


@dataclasses.dataclass(frozen=True, repr=False)
class Git:
    """The git of this machine's login, aimed at one folder."""

    pipes: Pipes
    program: str
    attributes: Attributes
    env: Mapping[str, str]
    settings: Mapping[str, str]
    folder: str = "/"

    @classmethod
    async def find(cls, call: Call) -> Git:
        login = await command_environment(call.sessions, user_shell(), call.caller, None)
        env = {k: v for k, v in login.env.items() if not _OF_ONE_REPOSITORY.fullmatch(k)}
        program = await tasks.offload(lambda: shutil.which("git", path=env.get("PATH")))
        if program is None:
            raise Unavailable("git_missing", f"git is not on the PATH {_where(call)}; install it")
        pipes = call.service(Pipes)
        return cls(pipes, program, login.attributes, env | _VARIABLES, _NOTHING_ELSE_RUNS)

    def at(self, folder: str) -> Git:
        return dataclasses.replace(self, folder=folder)

    def having(self, settings: Mapping[str, str] | None = None, /, **variables: str) -> Git:
        merged = {**self.settings, **(settings or {})}
        return dataclasses.replace(self, settings=merged, env={**self.env, **variables})

    def with_hooks(self) -> Git:
        """For a change that the user asked for, where their own git would run them too."""
        return dataclasses.replace(self, settings=_SETTINGS)

    def offline(self) -> Git:
        """A partial clone would otherwise fetch whatever it is asked for and lacks."""
        return self.having(GIT_NO_LAZY_FETCH="1", GIT_ALLOW_PROTOCOL="")

    def writing_to(self, objects: str, *also_reading: str) -> Git:
        """New objects go to that folder, and not into the repository."""
        quoted = (each.replace("\\", "\\\\").replace('"', '\\"') for each in also_reading)
        return self.having(
            GIT_OBJECT_DIRECTORY=objects,
            GIT_ALTERNATE_OBJECT_DIRECTORIES=":".join(f'"{each}"' for each in quoted),
        )

    async def text(self, *arguments: str, stdin: str = "") -> str:
        output = await self.start_of(GIT_OUTPUT_BYTES + 1, *arguments, stdin=stdin)
        if len(output) > GIT_OUTPUT_BYTES:
            raise Unavailable(
                "too_many_files",
                f"`git {arguments[0]}` lists too much in {self.folder}; have git ignore "
                "what is generated",
            )
        return os.fsdecode(output).removesuffix("\n")

    async def entries(self, command: str, *arguments: str) -> list[str]:
        return (await self.text(command, "-z", *arguments)).split("\0")[:-1]

    async def maybe(self, *arguments: str) -> str | None:
        """None where git answers "no" with the exit code 1."""
        try:
            return await self.text(*arguments)
        except GitFailed as error:
            if error.status == 1:
                return None
            raise

    async def start_of(self, most: int, *arguments: str, stdin: str = "") -> bytes:
        """At most so much output. A git that has more is stopped."""
        output = bytearray()

        async def keep(data: bytes) -> None:
            output.extend(data)
            if len(output) >= most:
                raise _Enough

        try:
            with contextlib.suppress(_Enough), tasks.timeout(GIT_SECONDS):
                await self.pipe(arguments, once(stdin), keep)
        except TimeoutError:
            raise Unavailable(
                "git_too_slow",
                f"`git {arguments[0]}` was stopped after {GIT_SECONDS} s in {self.folder}; "
                "run it there to see why",
            ) from None
        return bytes(output[:most])

    async def pipe(
        self,
        arguments: Iterable[str],
        source: AsyncIterator[bytes],
        sink: Callable[[bytes], Awaitable[None]] | None = None,
    ) -> None:
        """Run git from `source` into `sink`, each at its own pace."""
        command, *rest = arguments
        # `-C` and not a working folder: entering one on a dead mount would stop the loop.
        argv = self.attributes.around([self.program, "-C", self.folder, command, *rest])
        child = await self.pipes.start(argv, self._environment(), "/")
        said = bytearray()
        listening = tasks.Task(_keep_end(child.stderr, said), watched=True)
        try:
            status = await tasks.race(_finish(child, sink), _feed(child.stdin, source))
            if status:
                await tasks.wait(listening.done, deadline=tasks.now() + _LAST_WORDS_SECONDS)
                raise GitFailed(command, status, said.decode(errors="replace").strip())
        finally:
            listening.abandon()
            child.close()

    async def commit_of(self, name: str) -> str | None:
        if "\0" in name or name.startswith(("-", "^")):
            return None
        # In two steps, since a suffix would become part of a name like `:/text`.
        found = name if OBJECT_ID.fullmatch(name) else await self._verified(name)
        return found and await self._verified(f"{found}^{{commit}}")

    async def is_within(self, commit: str, other: str) -> bool:
        """Whether `other` is that commit or descends from it."""
        return await self.maybe("merge-base", "--is-ancestor", commit, other) is not None

    async def count(self, *revisions: str) -> int:
        return int(await self.text("rev-list", "--count", "--ignore-missing", *revisions, "--"))

    async def current_branch(self) -> str | None:
        head = await self.maybe("symbolic-ref", "-q", "HEAD")
        return head and head.removeprefix("refs/heads/")

    async def branch(self, name: str) -> Branch | None:
        """The name is checked, whether or not there is such a branch."""
        ref = f"refs/heads/{name}"
        odd = "\0" in name or name in ("HEAD", "@") or name.startswith(("-", "refs/"))
        if odd or len(name) > _LONGEST_BRANCH or await self.maybe("check-ref-format", ref) is None:
            raise BadRequest(
                "bad_branch", f"{name[:80]!r} cannot name a branch; give a name like fix-login"
            )
        fields = "--format=%(refname) %(objectname) %(worktreepath)"
        found, _, rest = (await self.text("for-each-ref", "--count=1", fields, ref)).partition(" ")
        commit, _, folder = rest.partition(" ")
        return Branch(commit, folder or None) if found == ref else None

    async def _verified(self, name: str) -> str | None:
        try:
            return await self.text("rev-parse", "-q", "--verify", name)
        except GitFailed:
            # The exit code varies: `nope` gives 1, and `main@{upstream}` may give 128.
            return None

    def _environment(self) -> dict[str, str]:
        # Unlike `-c`, these can carry any key, such as that of a filter with `=` in its name.
        env, given = dict(self.env), self.env.get("GIT_CONFIG_COUNT", "")
        first = int(given) if given.isdecimal() else 0
        for number, (key, value) in enumerate(self.settings.items(), first):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | {"GIT_CONFIG_COUNT": str(first + len(self.settings))}


@dataclasses.dataclass(frozen=True)
class Branch:
    commit: str
    checked_out_in: str | None


@dataclasses.dataclass(frozen=True)
class Repository:
    git: Git
    """Aimed at `top`, or at a bare repository itself."""
    top: str | None
    subfolder: str
    """From `top` to the folder that it was found from."""
    own: str
    """Where git keeps this working tree's index and HEAD."""
    shared: str
    """Where git keeps the objects and branches."""
    hash_name: str

    @classmethod
    async def around(cls, git: Git, folder: str) -> Repository:
        folder = await existing_folder(folder)
        asked = ("--git-dir", "--git-common-dir", "--show-object-format", "--is-inside-work-tree")
        try:
            found = await git.at(folder).text(
                "rev-parse", "--path-format=absolute", *asked, "--show-prefix"
            )
        except GitFailed as error:
            raise BadRequest(
                "not_a_repository",
                f"{folder} is not in a git repository that can be used; give a folder that is, "
                f"or run `git init` there. Git says: {error.said}",
            ) from None
        if found.startswith("--"):
            # It has echoed the option, and would pass over our settings just as quietly.
            raise Unavailable("git_too_old", f"{git.program} is older than 2.31; update it")
        own, shared, hash_name, inside, subfolder = found.split("\n", 4)
        if inside != "true":
            return cls(git.at(shared), None, "", own, shared, hash_name)
        top = await git.at(folder).text("rev-parse", "--show-toplevel")
        return cls(git.at(top), top, subfolder, own, shared, hash_name)

    @property
    def objects(self) -> str:
        return os.path.join(self.shared, "objects")

    @property
    def name(self) -> str:
        """The same from each of its worktrees."""
        return os.path.basename(self.shared.removesuffix("/.git")).removesuffix(".git")

    async def starting_commit(self, base: str | None) -> str:
        if commit := await self.git.commit_of(base or "HEAD"):
            return commit
        if base in (None, "HEAD"):
            raise BadRequest(
                "no_commit", f"{self.git.folder} has no commit to start from; make a first one"
            )
        raise BadRequest(
            "bad_base",
            f"{self.git.folder} has no commit called {str(base)[:80]!r}; give a branch, a tag "
            "or a commit that it has",
        )


async def once(text: str) -> AsyncIterator[bytes]:
    if text:
        yield os.fsencode(text)


def _where(call: Call) -> str:
    return "on the node" if call.caller.front_end.is_link else "on this machine"


class _Enough(Exception):
    pass


async def _feed(stdin: ByteStream, source: AsyncIterator[bytes]) -> int:
    """It ends only by raising. A git that stops reading says why itself."""
    async for data in source:
        stdin.write(data)
        try:
            await stdin.drain()
        except ConnectionError:
            break
    stdin.write_eof()
    await tasks.wait()
    raise AssertionError("nothing was waited for")


async def _finish(child: Child, sink: Callable[[bytes], Awaitable[None]] | None) -> int:
    while data := await child.stdout.read():
        if sink:
            await sink(data)
    return await child.exit_code()


async def _keep_end(stderr: ByteStream, said: bytearray) -> None:
    while data := await stderr.read():
        said[:] = (said + data)[-_COMPLAINT_BYTES:]
