"""Who may use the page: links that let a browser in, and the browsers that are in."""

from __future__ import annotations

from typing import Protocol

from strixcore.results.access import BrowserList
from strixcore.results.nodes import Removed
from strixcore.results.watching import PageLink

from ..dispatch import Access, Call, OnHub, arg, operation


class PageAccess(Protocol):
    def link(self, origin: str | None) -> PageLink: ...

    def browsers(self) -> BrowserList: ...

    def revoke(self, browser: str) -> None: ...


@operation("page_link", access=Access.OWNER, tool=False, hub_only=True)
class MakeLink(OnHub[PageLink]):
    """A link that opens the page, once."""

    origin: str | None = arg("One of page_origins. Default: this machine.", default=None)

    async def run(self, call: Call) -> PageLink:
        return call.service(PageAccess).link(self.origin)


@operation("browsers_list", access=Access.ADMIN, tool=False, changes=False, hub_only=True)
class ListBrowsers(OnHub[BrowserList]):
    """The browsers that are signed in to the page, and the origins that it is served to."""

    async def run(self, call: Call) -> BrowserList:
        return call.service(PageAccess).browsers()


@operation("browsers_remove", access=Access.ADMIN, tool=False, hub_only=True)
class RemoveBrowser(OnHub[Removed]):
    """Sign one browser out, at once."""

    id: str = arg("As browsers_list gives it.")

    async def run(self, call: Call) -> Removed:
        call.service(PageAccess).revoke(self.id)
        return Removed()
