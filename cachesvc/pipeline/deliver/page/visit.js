// Opens a page in Chromium and answers its requests from the workspace. It runs in the sandbox.
//
// The temporary folder holds its orders in visit.json, and gets screenshot.png and `events`. Each
// event is a line of JSON, written as it happens, so a job that is killed still tells what it saw.
"use strict";
const fs = require("fs");
const path = require("path");
const { setTimeout: sleep } = require("timers/promises");

const exchange = fs.realpathSync(require("os").tmpdir());
const orders = JSON.parse(fs.readFileSync(`${exchange}/visit.json`, "utf8"));
const workspace = fs.realpathSync(".");
const root = fs.realpathSync(orders.folder || ".");
const base = new URL(orders.base);

// Choices. The page has settled once it has asked for nothing for a moment, or keeps on asking.
const QUIET_MS = 250;
const MOST_SETTLING_MS = 3000;
const POLL_MS = 50;
const LAST_LOOK_MS = 5000;
const VIEWPORT = { width: 1280, height: 720 };
const SCALES = [1, 0.5, 0.3]; // at the last, even noise is within the limit
// A page that cannot have these from another host only looks different.
const DECORATION = ["font", "image", "media", "stylesheet"];
// The first two are the address bar's, and cost a full Chromium a fifth of the test's CPU time. This
// list replaces Playwright's, so the rest are those of its own that bear on loading a page.
const UNWANTED_FEATURES = [
  ...["WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "AvoidUnnecessaryBeforeUnloadCheckSync"],
  ...["HttpsUpgrades", "MediaRouter", "OptimizationHints", "PaintHolding", "Translate"],
];

const said = new Map();
/** Each text once, and one more of a kind than is shown, so that the reader knows of the cut. */
function tell(kind, text = "") {
  const texts = said.get(kind) ?? said.set(kind, new Set()).get(kind);
  const most = orders.longestMessage;
  text = text.length > most ? `${text.slice(0, most - 1)}…` : text;
  if (texts.has(text) || texts.size > orders.mostMessages) return;
  texts.add(text);
  fs.appendFileSync(`${exchange}/events`, `${JSON.stringify({ kind, text })}\n`);
}

const isOwn = (url) => url.startsWith(`${base.origin}/`);
const short = (text) => text.replaceAll(`${base.origin}/`, "/");
const firstLine = (error) => String(error.message).split("\n")[0];

function fileAt(name) {
  try {
    const real = fs.realpathSync(path.join(root, decodeURIComponent(name)));
    const isInside = real.startsWith(`${workspace}/`);
    return isInside && fs.statSync(real).isFile() ? real : null;
  } catch {
    return null;
  }
}

/** As a static host does. A missing file is never answered with the page, which would hide it. */
async function answer(route) {
  const request = route.request();
  const fail = (why, kind = "request") => tell(kind, `${request.method()} ${short(request.url())}: ${why}`);
  if (!isOwn(request.url())) {
    const isDecoration = DECORATION.includes(request.resourceType());
    fail("blocked, as the page has no network", isDecoration ? "blocked" : "request");
    return route.abort("internetdisconnected");
  }
  const { pathname, search } = new URL(request.url());
  const name = `${pathname}/`.startsWith(base.pathname) ? pathname.slice(base.pathname.length) : null;
  const status = ["GET", "HEAD"].includes(request.method()) ? 404 : 405;
  if (name !== null && status === 404) {
    const index = fileAt(`${name}/index.html`);
    const file = fileAt(name) ?? (pathname.endsWith("/") ? index : fileAt(`${name}.html`));
    if (file) return route.fulfill({ path: file });
    if (index && request.isNavigationRequest()) {
      // Playwright does not route the request that follows a real redirect.
      const body = `<script>location.replace(${JSON.stringify(`${pathname}/${search}`)})</script>`;
      return route.fulfill({ contentType: "text/html", body });
    }
  }
  fail(status === 404 ? "404, no such file" : "405, as only files are served");
  return route.fulfill({ status, contentType: "text/plain", body: String(status) });
}

async function launch() {
  const { chromium } = require(orders.playwright);
  // The second wall, for sockets that no route sees and for `--sandbox none`.
  const args = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--no-proxy-server",
    `--disable-features=${UNWANTED_FEATURES.join(",")}`,
  ];
  // Chromium makes a socket in its temporary folder, and a socket's path holds only 107 bytes.
  process.chdir(exchange);
  const env = { ...process.env, TMPDIR: "." };
  for (const executablePath of orders.browsers) {
    try {
      return await chromium.launch({ executablePath, args, env, timeout: 0 });
    } catch (error) {
      const complaints = error.message.match(/(?<=\[err\] ).*/g) ?? [firstLine(error)];
      const fatal = complaints.find((line) => line.includes("FATAL"));
      tell("unstarted", `${path.basename(executablePath)}: ${fatal ?? complaints.at(-1)}`);
    }
  }
  process.exit(1);
}

function listen(context) {
  context.on("console", (message) => {
    const isOfRequest = message.text().startsWith("Failed to load resource:");
    const isError = ["error", "assert"].includes(message.type());
    if (isError && !isOfRequest) tell("error", short(message.text()));
  });
  context.on("weberror", (event) => {
    const { name, message, stack } = event.error();
    const place = stack?.match(/^\s+at .*?(https?:\/\/\S+:\d+:\d+)/m)?.[1];
    tell("error", short(`Uncaught ${name ? `${name}: ` : ""}${message}${place ? ` (${place})` : ""}`));
  });
  context.on("page", (page) => page.on("crash", () => tell("unmet", "The page crashed.")));
  // Whoever clicks "Delete" also says yes. Playwright would say no.
  context.on("dialog", (dialog) => dialog.accept(dialog.defaultValue()).catch(() => {}));
}

/** A link may open a new tab, which is then the one that a user sees. */
const inFront = (page) => page.context().pages().at(-1) ?? page;

/** Runs in the page. Its visible text as it is written, and as styles such as `uppercase` show it. */
function visibleTexts() {
  const of = (node, isVisible) => {
    if (node.nodeType === Node.TEXT_NODE) return isVisible ? node.data : "";
    if (node.nodeType !== Node.ELEMENT_NODE) return "";
    const { display, visibility } = getComputedStyle(node);
    if (display !== "contents" && !node.checkVisibility()) return "";
    isVisible = visibility === "visible";
    if (node.matches("input:not([type=password], [type=checkbox], [type=radio]), textarea")) {
      return isVisible ? ` ${node.value} ` : "";
    }
    const isFolded = node.matches("details:not([open])");
    const slotted = isFolded ? node.querySelectorAll(":scope > summary") : (node.assignedNodes?.() ?? []);
    const children = slotted.length ? slotted : (node.shadowRoot ?? node).childNodes;
    const text = [...children].map((child) => of(child, isVisible)).join("");
    return /^(inline|contents)/.test(display) && node.localName !== "br" ? text : ` ${text} `;
  };
  return [of(document.documentElement), document.body?.innerText ?? ""];
}

async function shows(page, text, ms) {
  const plain = (each) => each.replace(/\s+/g, " ").trim();
  for (const end = Date.now() + ms; ; await sleep(POLL_MS)) {
    const texts = await inFront(page).evaluate(visibleTexts).catch(() => []); // it is navigating
    if (texts.some((each) => plain(each).includes(plain(text)))) return true;
    if (Date.now() >= end) return false;
  }
}

let lastRequest = 0;
async function settle(page) {
  const start = Date.now();
  do {
    await page.waitForLoadState("load");
    // By the page's own clock, which stands still while it is busy or hangs.
    await page.evaluate((ms) => new Promise((done) => setTimeout(done, ms)), QUIET_MS).catch(() => {});
  } while (Date.now() - lastRequest < QUIET_MS && Date.now() - start < MOST_SETTLING_MS);
}

/** The first visible match of the first locator that has one, within `ms`. */
async function firstOf(locators, ms) {
  const end = Date.now() + ms;
  for (;;) {
    for (const locator of locators) {
      const match = locator.filter({ visible: true }).first();
      if (await match.count().catch(() => 0)) return match; // a text is seldom a valid selector
    }
    if (Date.now() >= end) return null;
    await sleep(POLL_MS);
  }
}

async function visit(page, patience) {
  const { click, text } = orders;
  tell("doing", "the page was loading");
  await page.goto(orders.url);
  await settle(page);
  tell("title", await page.title());
  if (click) {
    tell("doing", "the page was handling the click");
    const ways = [
      page.getByRole("button", { name: click, exact: true }),
      page.getByRole("link", { name: click, exact: true }),
      page.getByText(click, { exact: true }),
      page.locator(click),
      page.getByText(click),
    ];
    const target = await firstOf(ways, patience);
    if (!target) return tell("unmet", `Nothing visible has the text or selector ${JSON.stringify(click)}.`);
    try {
      await target.click({ trial: true, timeout: patience });
    } catch {
      return tell("unmet", `${JSON.stringify(click)} cannot be clicked: it is disabled, covered or moving.`);
    }
    await target.click();
    await settle(page);
    if (inFront(page) !== page) await settle(inFront(page));
  }
  if (text) {
    tell("doing", "the page was searched for the text");
    if (!(await shows(page, text, patience))) {
      tell("unmet", `The page does not show the text ${JSON.stringify(text)}.`);
    }
  }
}

/** Through the browser's own protocol, which can also stop a script that never ends. */
async function lastLook(page, session, isLate) {
  if (!isLate && inFront(page) !== page) {
    page = inFront(page);
    session = await page.context().newCDPSession(page);
  }
  if (isLate) {
    await session.send("Emulation.setScriptExecutionDisabled", { value: true }).catch(() => {});
    await session.send("Runtime.terminateExecution");
  }
  tell("title", await page.title());
  const { cssVisualViewport: view } = await session.send("Page.getLayoutMetrics");
  for (const scale of SCALES) {
    const clip = { x: view.pageX, y: view.pageY, ...VIEWPORT, scale };
    const { data } = await session.send("Page.captureScreenshot", { clip });
    const png = Buffer.from(data, "base64");
    if (png.length > orders.mostPngBytes) continue;
    fs.writeFileSync(`${exchange}/screenshot.new`, png);
    return fs.renameSync(`${exchange}/screenshot.new`, `${exchange}/screenshot.png`);
  }
}

async function main() {
  const browser = await launch();
  const context = await browser.newContext({ viewport: VIEWPORT, serviceWorkers: "block", acceptDownloads: false });
  context.setDefaultTimeout(0);
  listen(context);
  await context.route(() => true, async (route) => {
    lastRequest = Date.now();
    await answer(route).catch(() => {}); // the page has gone on to another address
    lastRequest = Date.now();
  });
  const page = await context.newPage();
  const session = await context.newCDPSession(page);
  const left = orders.jobSeconds - process.uptime();
  const ms = 1000 * Math.min(orders.pageSeconds, left * 0.7); // the rest is for the last look
  const visiting = visit(page, Math.min(1000 * orders.textSeconds, ms / 2)).then(
    () => false,
    (error) => tell("unmet", short(firstLine(error))),
  );
  const isLate = await Promise.race([visiting, sleep(ms, true)]);
  if (isLate) tell("late");
  else tell("doing", "the screenshot was taken");
  const looked = lastLook(page, session, isLate).catch(() => {});
  tell((await Promise.race([looked, sleep(LAST_LOOK_MS, true)])) ? "late" : "done");
  process.exit(0); // closing the browser takes longer than the sandbox takes to end it
}

main();
