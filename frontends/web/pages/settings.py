"""This browser's preferences, and the devices that have signed in."""

from collections.abc import Sequence
from datetime import date

import segno
from htpy import Element, button, code, div, h2, img, p, section, span

from inspan.frontends.web.access.address import is_local
from inspan.frontends.web.access.devices import LINK_SECONDS, Device
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import Form, Page, action, parts
from inspan.frontends.web.protocol import Cursor
from inspan.frontends.web.render.text import one_liner
from inspan.frontends.web.render.widgets import action_button, link_button

_NOTIFICATIONS = {  # the style sheet shows the one that holds
    "granted": "On: this browser tells you when something needs you and its window is not in front.",
    "denied": "Blocked. Allow them in the browser's settings for this site.",
    "unsupported": "This browser does not offer them here.",
}


class SettingsPage(Page):
    """`/settings`."""

    name = "Settings"
    needs_fleet = False

    async def enter(self, cursor: Cursor) -> None:
        self._link = ""

    def content(self) -> Sequence[Part]:
        themes = (button(type="button", data_theme=name)[name.title()] for name in ("system", "light", "dark"))
        notifications = [
            button(".button.allow-notifications", type="button", data_if="default")["Tell me when something needs me"],
            (p(".muted", data_if=permission)[text] for permission, text in _NOTIFICATIONS.items()),
        ]
        return parts(
            section(".card")[h2["Appearance"], div(".choices", role="group", aria_label="Theme")[themes]],
            section(".card")[h2["Notifications"], notifications],
            self._devices() if self.can_act else None,
            div(".buttons")[link_button("Keys and commands", "/help")],
        )

    def _devices(self) -> Element:
        rows = (self._row(device) for device in self.services.devices.all() if device.status == "valid")
        adding = [
            action_button("Add a device", "invite"),
            action_button("Add a watcher", "invite", {"watch": "yes"}),
        ]
        return section(".card")[h2["Devices"], rows, div(".buttons")[adding], self._link and self._invitation()]

    def _row(self, device: Device) -> Element:
        is_own = device == self.context.device
        about = f"{'Watches' if device.role == 'watch' else 'Full access'} until {date.fromtimestamp(device.expires)}"
        question = "Sign this browser out?" if is_own else f"Revoke {device.name}? It is disconnected at once."
        return div(".device")[
            div[div[span(".title")[device.name], is_own and span(".badge.accent")["This one"]], div(".muted")[about]],
            action_button("Sign out" if is_own else "Revoke", "revoke", {"name": device.name}, data_confirm=question),
        ]

    def _invitation(self) -> Element:
        about = f"This link signs in one browser, within {LINK_SECONDS // 60} minutes."
        if is_local(self.services.address.origin):
            picture = None
            about += " It works only on this machine; for a phone, start `inspan web` with `--url`."
        else:
            drawn = segno.make(self._link, micro=False).svg_data_uri(light="white", omitsize=True)
            picture = img(".qr", src=drawn, alt="A QR code of the link")
        link = div(".listing")[button(".copy", type="button")["Copy"], code[self._link]]
        return div(id=f"link-{hash(self._link)}", class_="invitation")[picture, div[p[one_liner(about)], link]]

    @action
    async def invite(self, form: Form) -> None:
        self._link = self.services.devices.new_link(
            self.services.address.origin, "watch" if form["watch"] else "frontend"
        )

    @action
    async def revoke(self, form: Form) -> None:
        self.services.devices.revoke([form["name"]])
        self._link = ""
