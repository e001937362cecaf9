"""All that we type into an agent: prompts, answers to its requests, and interruptions.

Each is named by its caller's key, and is noted before it is typed. The keeper counts a session's
inputs in the same step as it takes them, so the next daemon can tell whether a prompt went in.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from strixcore.errors import BadRequest, StrixError, Unavailable
from strixcore.keys import ENTER
from strixcore.limits import PROMPT_CHARS
from strixcore.results.reading import Screen

from .. import tasks
from .adapter import Asked, Reply
from .agent import Agent
from .turns import UNREPORTED, Prompt, Showing

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# What someone has typed is on the screen by then.
_DRAWN_S = 0.3
_READ_S = 2.0
_SHOWN_S = 3.0
_INTERRUPT_S = 10.0
_FIRST_RETRY_S = 0.5
_RECEIPT_S, _COMMAND_RECEIPT_S = 30.0, 1.5
# An agent that has said nothing, and has listened to its terminal for so long, never will.
_SILENT_S = 8.0
_LOOK_S = 0.1
# A command that is still in the box after so many Enters is one that the agent does not know.
_COMMAND_ENTERS = 3


def checked_text(text: str) -> str:
    text = text.replace("\r\n", "\n")
    if not text.strip() or len(text) > PROMPT_CHARS:
        raise BadRequest(
            "bad_prompt", f"give 1 to {PROMPT_CHARS} characters; put a longer text in a file"
        )
    if found := _CONTROL.search(text):
        raise BadRequest(
            "bad_prompt", f"the agent would take {found[0]!r} for a key; leave such characters out"
        )
    return text


class Delivery:
    """Every method but those of `Keyboard` is called with the agent's lock held."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._session = agent, agent.session
        self._ours = agent.session.input.count
        """The number of inputs after our last."""
        self._waiting_since = self._pressed_at = tasks.now()
        self._enters = 0
        self._repasted: str | None = None
        self._answered: Asked | None = None

    async def press(self, data: bytes) -> None:
        await self._send(data)
        await self._await_reading()

    async def screen(self) -> Screen:
        return await self._agent.screen()

    async def shows(self, pattern: str) -> bool:
        deadline = tasks.now() + _SHOWN_S
        while not re.search(pattern, "\n".join((await self.screen()).lines), re.MULTILINE):
            if tasks.now() >= deadline:
                return False
            await tasks.wait(self._session.changed, deadline=tasks.now() + _LOOK_S)
        # Gemini CLI draws first, and only then sets up its keys for what it has drawn.
        deadline = tasks.now() + _READ_S / 2
        while (await self._session.observer.refresh()).probe.busy and tasks.now() < deadline:
            await tasks.sleep(_LOOK_S / 5)
        return True

    async def ask(
        self, key: str, text: str | None, *, interrupt: bool = False, first: bool = False
    ) -> None:
        """`first`: the caller has just started the agent, and is to hear of its exit as a turn."""
        agent, turns = self._agent, self._agent.turns
        if turns.knows(key) or (first and not turns.present):
            return None
        self._check_present()
        if interrupt:
            await self._interrupt()
        elif turns.showing and turns.ready and not turns.showing.answered_by:
            raise BadRequest(
                "blocked",
                f"it waits for an answer to request {turns.showing.number}; use agents_answer "
                "(`strix agents allow|deny|answer`), or interrupt it",
            )
        elif turns.running or turns.prompt:
            raise BadRequest(
                "busy", "its turn is not over; use agents_wait (`strix agents wait`), or interrupt"
            )
        if text is None:
            turns.note_reply(key)
            return agent.save()
        if turns.ready and (refusal := await self._obstacle()):
            raise refusal
        turns.prompt, self._waiting_since = Prompt(key, text), tasks.now()
        try:
            agent.save()
        except StrixError:
            turns.prompt = None
            raise
        await self.go_on()
        return None

    def withdraw(self, key: str) -> None:
        """Its caller has lost the right to type."""
        turns = self._agent.turns
        if turns.prompt and turns.prompt.key == key and turns.prompt.typed_at is None:
            turns.give_up("interrupted", None)

    async def go_on(self) -> float | None:
        """Take the next step with our prompt. Gives the time to do so again, even with no news."""
        turns = self._agent.turns
        prompt = turns.prompt
        if not turns.present or self._session.ended:
            return None
        if prompt and prompt.typed_at is not None and self._session.input.count > prompt.typed_at:
            pause = await self._await_receipt(prompt)
        elif prompt or not turns.ready or turns.unreported:
            pause = await self._type_if_ready(prompt)
        else:
            return None
        await self._agent.store()
        return None if pause is None else tasks.now() + pause

    async def answer(self, key: str, request_id: str, reply: Reply, choice: str | None) -> None:
        agent, turns = self._agent, self._agent.turns
        if turns.knows(key):
            return
        reply = _fitted(self._standing(request_id).asked, reply, choice)
        if turns.unreported:
            # Callers are told of such a dialog as soon as it is drawn.
            await tasks.sleep(agent.adapter.deaf_seconds)
        await self._await_reaction()
        await agent.catch_up()
        await self.go_on()
        showing = self._standing(request_id)
        showing.answered_by, inputs = key, self._session.input.count
        turns.note_reply(key)
        agent.answered_at = tasks.now()
        agent.save()
        try:
            await agent.adapter.answer(self, showing.asked, reply)
            self._answered = showing.asked
        except StrixError:
            if self._session.input.count == inputs:
                showing.answered_by = None
                turns.replies.remove(key)
            raise
        finally:
            agent.answered_at = tasks.now()
            await agent.store()

    def _standing(self, request_id: str) -> Showing:
        showing = self._agent.turns.showing
        if showing and str(showing.number) == request_id and not showing.answered_by:
            return showing
        raise BadRequest(
            "stale_request",
            f"request {request_id[:20]} is no longer showing, and nothing was typed; "
            "agents_wait (`strix agents wait`) gives what stands now",
        )

    def _check_present(self) -> None:
        self._session.input.check_live()
        if not self._agent.turns.present:
            raise BadRequest("agent_exited", "the agent in this session has exited; start another")

    async def _interrupt(self) -> None:
        agent, turns = self._agent, self._agent.turns
        deadline = tasks.now() + _INTERRUPT_S
        if turns.prompt and turns.prompt.typed_at is None:
            turns.give_up("interrupted", None)
        is_at_rest = turns.has_box and not (turns.running or turns.prompt or turns.showing)
        if is_at_rest and await self._draft() is None:
            await self._close_menu()
        pressed_for: object = None
        while turns.present and (turns.running or turns.prompt):
            if tasks.now() >= deadline:
                raise Unavailable(
                    "not_interrupted",
                    "it works on, perhaps in the background, and no prompt was sent; "
                    "wait, attach, or kill the session",
                )
            # In a dialog the key may only close that. At rest, a second one opens a menu.
            occasion = turns.number, self._session.status.reporting
            is_due = occasion[1] == "working" or turns.showing
            if turns.running and occasion != pressed_for and is_due:
                await self._press_interrupt(settled=pressed_for is not None)
                pressed_for = occasion
            is_late = tasks.now() >= self._pressed_at + _FIRST_RETRY_S and occasion[1] == "working"
            if turns.running and turns.running.is_in_background and is_late:
                turns.leave_in_background(self._session.status.report_end)
            await tasks.wait(self._session.observer.changed, deadline=tasks.now() + _LOOK_S)
            await agent.catch_up()
            await self.go_on()
        self._check_present()
        if pressed_for:
            await self._await_stillness()
        await self._draft()

    async def _await_stillness(self) -> None:
        """Claude Code says that it has stopped before it puts the prompt back in the box."""
        deadline = tasks.now() + _READ_S
        while tasks.now() < deadline and not self._agent.adapter.draft(await self.screen()):
            status = await self._session.observer.refresh()
            if not status.probe.busy and tasks.now() - status.output_at >= _DRAWN_S:
                return
            await tasks.sleep(_LOOK_S)

    async def _close_menu(self) -> None:
        """One that is open at rest, as after `/status`."""
        adapter = self._agent.adapter
        if asked := adapter.request(None, [], await self.screen()):
            await adapter.answer(self, asked, Reply("deny"))
        else:
            await self.press(adapter.interrupt_keys[0])

    async def _press_interrupt(self, *, settled: bool) -> None:
        agent, turns = self._agent, self._agent.turns
        if settled:
            await tasks.sleep(_FIRST_RETRY_S)
            await agent.catch_up()
            if self._session.status.reporting not in ("working", "blocked"):
                return
        if dialog := turns.unreported:
            # Esc alone may stop the turn and leave the dialog.
            await agent.adapter.answer(self, dialog.asked, Reply("deny"))
            return
        keys = agent.adapter.interrupt_keys
        if not await self._draft():
            turns.erasable_at = self._session.input.count + len(keys)
            agent.save()
        for key in keys:
            await self.press(key)

    async def _draft(self) -> str | None:
        """What someone has left in the box. A prompt that our Esc has put back is erased."""
        agent, session = self._agent, self._session
        if session.input.count != self._ours:
            await self._await_reading()
            await tasks.sleep(session.status.input_at + _DRAWN_S - tasks.now())
            # On a loaded machine it may have read the keys and not drawn them yet.
            deadline = session.status.input_at + _READ_S
            while tasks.now() < deadline and (await session.observer.refresh()).probe.busy:
                await tasks.sleep(_LOOK_S)
        draft = agent.adapter.draft(await self.screen())
        is_ours = agent.turns.erasable_at == session.input.count and not agent.turns.running
        if draft and draft.strip() and is_ours:
            for key in agent.adapter.erase_keys:
                await self.press(key)
            deadline = tasks.now() + _SHOWN_S
            while (draft or "").strip() and await tasks.wait(session.changed, deadline=deadline):
                draft = agent.adapter.draft(await self.screen())
        return draft and draft.strip()

    async def _obstacle(self) -> BadRequest | None:
        draft, status = await self._draft(), self._session.status
        # A turn may be over, or a draft erased, before the box is drawn again.
        deadline = (max(status.input_at, status.output_at) if draft else tasks.now()) + _SHOWN_S / 2
        while (draft or (draft is None and self._agent.turns.has_box)) and tasks.now() < deadline:
            await tasks.wait(self._session.changed, deadline=deadline)
            draft = await self._draft()
        if draft:
            return BadRequest(
                "draft",
                "someone has typed a prompt there and not sent it; it is untouched, and yours was "
                "not typed. Attach to send or erase it",
            )
        if draft is None and self._agent.turns.has_box:
            return BadRequest(
                "dialog",
                "a menu or a dialog hides its input box, so nothing was typed; pass interrupt "
                "to close it, or see sessions_screen and press keys",
            )
        return None

    async def _type_if_ready(self, prompt: Prompt | None) -> float | None:
        agent, turns, status = self._agent, self._agent.turns, self._session.status
        if agent.is_occupied:
            return None
        waited = tasks.now() - max(self._waiting_since, status.input_at)
        quiet = min(waited, tasks.now() - status.output_at)
        is_silent = not turns.ready and quiet >= _SILENT_S and status.state == "needs_input"
        screen = await self.screen()
        has_box = agent.adapter.draft(screen) is not None
        if not has_box and (asked := await self._unreported(screen, is_silent=is_silent)):
            showing = turns.showing
            untaken = tasks.now() - agent.answered_at >= _SILENT_S
            if not showing and asked == self._answered and not untaken:
                # Codex takes its report back before it takes the dialog off the screen.
                return _LOOK_S
            if not showing or showing.asked != asked or (showing.answered_by and untaken):
                turns.show(asked, UNREPORTED, self._session.input.count)
            return _DRAWN_S if waited < _SILENT_S else None
        turns.showing = None
        # One that sends no report runs its first hook under a start-up dialog too.
        has_no_reports = not turns.reports and quiet >= _DRAWN_S
        if not turns.ready and (is_silent or (has_box and turns.heard and has_no_reports)):
            turns.ready = True
            agent.stirred.fire()
        turns.has_box |= has_box
        if not turns.ready:
            if waited < 2 * _SILENT_S:
                return _DRAWN_S
            return min(_SILENT_S - quiet, _READ_S) if quiet < _SILENT_S else None
        if prompt is None:
            return None
        # A box that has not been found by the second turn is one that its adapter does not know.
        if not has_box and waited < _SHOWN_S and (turns.has_box or not turns.endings):
            return _LOOK_S / 2
        if refusal := await self._obstacle():
            turns.give_up("error", f"{refusal.code}: {refusal.message}")
            return None
        prompt.typed_at, self._enters = self._session.input.count, 0
        agent.save()
        together = agent.adapter.takes_enter_with_paste and has_box
        self._enters += together
        await self._send(agent.adapter.paste(prompt.text) + ENTER * together)
        self._waiting_since = tasks.now()
        return _FIRST_RETRY_S if together else _LOOK_S / 5

    async def _unreported(self, screen: Screen, *, is_silent: bool) -> Asked | None:
        asked = self._agent.adapter.request(None, self._agent.turns.asked, screen)
        if asked is None and is_silent:
            return Asked("question", await self._agent.screen_text())
        return asked

    async def _await_receipt(self, prompt: Prompt) -> float | None:
        """Enter is pressed again only while the prompt is plainly still in the box."""
        agent, turns, session = self._agent, self._agent.turns, self._session
        if agent.is_occupied:
            return None
        waited, paused = tasks.now() - self._waiting_since, tasks.now() - self._pressed_at
        draft = agent.adapter.draft(await self.screen())
        in_box = bool(draft and draft.strip())
        unseen = not self._enters and not turns.has_box and paused >= _DRAWN_S
        is_due = not self._enters or paused >= _FIRST_RETRY_S * self._enters
        if (in_box or unseen) and is_due and session.input.count == self._ours:
            if (await session.observer.refresh()).all_read:
                await agent.catch_up()
                if turns.prompt and not turns.running and session.input.count == self._ours:
                    if prompt.is_command and self._enters >= _COMMAND_ENTERS:
                        await self._take_back("the agent did not take that command")
                        return None
                    self._enters += 1
                    await self._send(ENTER)
        elif draft is not None and not in_box and await self._was_dropped(prompt):
            prompt.typed_at, self._repasted = None, prompt.key
        elif not in_box and self._enters and paused >= _COMMAND_RECEIPT_S:
            is_mute = not (turns.reports or turns.heard)
            if prompt.is_command or (is_mute and session.status.state == "needs_input"):
                turns.give_up("idle", None)
        if waited >= _RECEIPT_S and turns.prompt:
            await self._take_back("the agent did not take the prompt, which is not sent again")
        return _LOOK_S if self._enters else _LOOK_S / 5

    async def _take_back(self, error: str) -> None:
        """Left in the box, our text would pass for a person's draft, and bar the next prompt."""
        self._agent.turns.erasable_at = self._ours
        await self._draft()
        self._agent.turns.give_up("error", error)

    async def _was_dropped(self, prompt: Prompt) -> bool:
        """Gemini CLI drops a paste while it resumes. No Enter has followed, so none was sent."""
        session = self._session
        is_last = prompt.typed_at == session.input.count - 1 and self._repasted != prompt.key
        still = tasks.now() - max(self._pressed_at, session.status.output_at)
        if self._agent.adapter.takes_enter_with_paste or not is_last or still < _READ_S:
            return False
        status = await session.observer.refresh()
        return status.all_read and not status.probe.busy

    async def _send(self, data: bytes) -> None:
        await self._session.input.send(data, None)
        self._ours, self._pressed_at = self._session.input.count, tasks.now()

    async def _await_reading(self) -> None:
        deadline = tasks.now() + _READ_S
        while not (await self._session.observer.refresh()).all_read and tasks.now() < deadline:
            await tasks.sleep(_LOOK_S / 10)

    async def _await_reaction(self) -> None:
        """Someone at the keyboard may have answered, and the agent not have said so yet."""
        observer, began = self._session.observer, tasks.now()
        with observer.watched():
            while (status := await observer.refresh()).reporting == "blocked":
                # An agent that is still setting its dialog up drops a key.
                is_calm = not status.probe.busy or tasks.now() >= began + _DRAWN_S
                if (status.current and is_calm) or tasks.now() >= began + _SHOWN_S:
                    return
                await tasks.sleep(_LOOK_S / 5)


def _fitted(asked: Asked, reply: Reply, choice: str | None) -> Reply:
    """What the caller gave, as the request takes it."""
    if asked.kind == "auth":
        raise BadRequest("needs_person", "Strix does not sign in for you; attach, and do it there")
    labels = [option.strip().casefold() for option in asked.options]
    names = {str(index + 1): index for index in range(len(labels) if choice else 0)}
    names |= {label: index for index, label in enumerate(labels)}
    given = (choice or reply.text or "").strip().casefold()
    chosen = [names[each] for each in _listed(given, names, several=asked.takes_several)]
    if asked.kind != "question":
        if not (reply.decision or chosen):
            raise BadRequest("bad_answer", f"a {asked.kind} request takes allow or deny")
        return Reply(reply.decision or ("allow" if labels[chosen[0]] == "allow" else "deny"))
    if reply.decision == "allow" and labels == ["yes", "no"]:
        chosen = [0]
    if not chosen and (choice or reply.decision == "allow"):
        options = ", ".join(asked.options) or "none"
        raise BadRequest("bad_answer", f"give a text or a choice; the choices are: {options}")
    return Reply(choices=chosen) if chosen else reply


def _listed(text: str, names: Collection[str], *, several: bool) -> list[str]:
    """The names of which the text is a list, or none. A name may have a comma in it."""
    if text in names or not several:
        return [text] * (bool(text) and text in names)
    name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    found = list(re.finditer(rf"({name}) *(?:[,\n]\s*|$)", text))
    return [each[1] for each in found] if "".join(each[0] for each in found) == text else []
