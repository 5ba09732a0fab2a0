"""Drives Debian's Firefox through Marionette, in the same words as Chromium in browser.py."""

import contextlib

from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.cli.browser import Pointing

# Marionette's own profile already turns off updates, telemetry and the like.
_OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0, "dom.push.enabled": False}
_KEYS = {
    **{name: getattr(Keys, name.upper()) for name in ("Tab", "Escape", "Home", "End")},
    **{f"Arrow{way}": getattr(Keys, way.upper()) for way in ("Up", "Down", "Left", "Right")},
    "Enter": Keys.RETURN,
}
# A window cannot be as narrow as a phone, but the frame in it can.
_PREPARE = """
const [scheme, width, height] = arguments;
Services.prefs.setIntPref("layout.css.prefers-color-scheme.content-override", +(scheme == "light"));
const size = `min-width: ${width}px; max-width: ${width}px; min-height: ${height}px;`;
gBrowser.selectedBrowser.style.cssText = `${size} max-height: ${height}px`;
Services.console.reset();
"""
_FAULTS = """
const ofPage = (m) => m instanceof Ci.nsIScriptError && m.sourceName.startsWith("file:");
const isError = (m) => !(m.flags & (m.warningFlag | m.infoFlag));
return Services.console.getMessageArray().filter(ofPage).filter(isError).map((m) => m.message);
"""


class Firefox(Pointing):
    def __init__(self, driver):
        self._driver = driver
        driver.start_session()
        driver.set_window_rect(width=1400, height=1100)

    def open(self, path, scheme="light", width=1280, height=800):
        self._driver.navigate("about:blank")
        self._outside(_PREPARE, scheme, width, height)
        self._driver.navigate(path.as_uri())

    def reload(self):
        self._driver.refresh()

    def back(self):
        self._driver.go_back()

    def faults(self):
        return self._outside(_FAULTS)

    def value(self, expression):
        return self._driver.execute_script(f"return {expression}", sandbox=None)

    def press(self, *keys):
        presses = self._driver.actions.sequence("key", "keyboard")
        presses.send_keys([_KEYS.get(key, key) for key in keys]).perform()

    def click(self, selector):
        self._point("mouse", selector)

    def tap(self, selector):
        self._point("touch", selector)

    def picture(self):
        return self._driver.screenshot(format="binary", full=False)

    def _point(self, kind, selector):
        place = self.place_of(selector)
        pointer = self._driver.actions.sequence("pointer", kind, {"pointerType": kind})
        pointer.pointer_move(int(place["x"]), int(place["y"])).click().perform()

    def _outside(self, script, *arguments):
        with self._driver.using_context("chrome"):
            return self._driver.execute_script(script, arguments)


@contextlib.contextmanager
def firefox(folder):
    driver = Marionette(
        app="fxdesktop",
        bin="/usr/bin/firefox-esr",
        port=0,
        headless=True,
        prefs=_OFFLINE,
        app_args=["--remote-allow-system-access"],
        workspace=str(folder),
        gecko_log=str(folder / "log"),
    )
    try:
        yield Firefox(driver)
    finally:
        driver.cleanup()
