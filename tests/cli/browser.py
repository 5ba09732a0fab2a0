"""Drives headless Chromium over its debugging pipe, with real key presses and clicks."""

import base64
import contextlib
import json
import os
import select
import subprocess
import time

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
)
_PATIENCE = 120


class Pointing:
    """What any browser can do, given `value`."""

    def each(self, selector, expression="e.textContent"):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def place_of(self, selector):
        """A point inside the first such element, which is scrolled into sight."""
        self.value(f"document.querySelector({selector!r}).scrollIntoView({{block: 'nearest'}})")
        box = self.each(selector, "e.getBoundingClientRect().toJSON()")[0]
        return {"x": box["x"] + 8, "y": box["y"] + 8}

    def until(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not self.value(condition):
            assert time.monotonic() < deadline, condition
            time.sleep(0.02)


class Browser(Pointing):
    def __init__(self, process):
        self._process = process
        self._unread = b""
        self._number = 0
        self._session = {}
        self.events = []
        target = self._ask("Target.createTarget", url="about:blank")
        self._session = self._ask("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self._ask(f"{domain}.enable")
        self._ask("Emulation.setFocusEmulationEnabled", enabled=True)

    def open(self, path, scheme="light", width=1280, height=800):
        """A file, or a URL."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._ask("Emulation.setDeviceMetricsOverride", **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self._ask("Emulation.setEmulatedMedia", features=[feature])
        self.events.clear()
        self._ask("Page.navigate", url=path if isinstance(path, str) else path.as_uri())
        self.await_load()

    def reload(self):
        self.events.clear()
        self._ask("Page.reload")
        self.await_load()

    def back(self):
        """Within a page."""
        address = self.value("location.href")
        self.value("history.back()")
        self.until(f"location.href != {address!r}")

    def await_load(self):
        """Of the first page since `events` was cleared."""
        while not self.heard("Page.loadEventFired"):
            self.events.append(self._read())

    def heard(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def faults(self):
        return self.heard("Runtime.exceptionThrown", "Log.entryAdded")

    def value(self, expression):
        answer = self._ask("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def press(self, *keys):
        for key in keys:
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            code = {"Enter": 13, "Tab": 9}.get(key, 0)
            for kind in ("keyDown", "keyUp"):
                fields = {"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}
                self._ask("Input.dispatchKeyEvent", **fields)

    def type(self, text):
        self._ask("Input.insertText", text=text)

    def click(self, selector):
        place = {**self.place_of(selector), "button": "left", "clickCount": 1}
        for kind in ("mousePressed", "mouseReleased"):
            self._ask("Input.dispatchMouseEvent", type=kind, **place)

    def tap(self, selector):
        for kind, points in (("touchStart", [self.place_of(selector)]), ("touchEnd", [])):
            self._ask("Input.dispatchTouchEvent", type=kind, touchPoints=points)

    def picture(self):
        return base64.b64decode(self._ask("Page.captureScreenshot")["data"])

    def _ask(self, method, **params):
        self._number += 1
        message = {"id": self._number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._read()).get("id") != self._number:
            self.events.append(answer)
        assert "result" in answer, answer
        return answer["result"]

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "no answer"
            piece = self._process.stdout.read(1 << 20)
            assert piece, "Chromium ended"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextlib.contextmanager
def chromium(profile):
    flags = [*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads descriptor 3 and writes 4, and ends when they close.
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    with process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
