// One Build: its line in the list, and what that opens to.

const STATUSES = { failed: "Failed", timeout: "Timed out", over_budget: "Over budget", error: "Error" };
const STEP_REASONS = { new: "not run before", damaged: "what was stored of it was damaged", clean: "a clean build" };

function verdictOf({ status, outcome }) {
  if (status in STATUSES) return ["bad", STATUSES[status]];
  if (status !== "success") return status === "running" ? ["blue", "Running"] : ["grey", "Cancelled"];
  return { hit: ["hit", "Hit"], miss: ["miss", "Miss"] }[outcome] ?? ["grey", "Ran"];
}

// `address` gives the URL of a server's route about this Build. A file has none.
function buildRow(build, withUser, address) {
  const [colour, verdict] = verdictOf(build), body = element("div", "opened");
  const saved = build.saved_ms && colour !== "bad" ? `saved ${formatDuration(build.saved_ms)}` : "";
  const row = element("details", "build", element("summary", "",
    element("span", `tag ${colour}`, verdict),
    element("span", "cut", element("b", "", build.project), withUser ? element("span", "faint", `  ${build.user}`) : ""),
    cut("code", "command", build.command),
    cut("span", "cause faint", [build.cause, saved].filter(Boolean).join("; ")),
    element("span", "took", build.status === "running" ? "" : formatDuration(build.duration_ms)),
    element("time", "faint", formatMoment(build.started)),
  ), body);
  row.ontoggle = async () => {
    if (!row.open) return;
    body.replaceChildren(nothing("Loading\u2026"));
    try {
      body.replaceChildren(...partsOf(build, build.opened ?? (await ask(address("build"))), address));
      for (const log of body.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
    } catch (error) {
      body.replaceChildren(element("p", "grew", error.message));
    }
  };
  return row;
}

async function ask(address) {
  const response = await fetch(address).catch(() => null);
  if (response?.status === 401) location.reload(); // to the form for signing in
  const answer = await response?.json().catch(() => null);
  if (!answer || answer.error) throw new Error(answer?.error.message ?? "The server does not answer.");
  return answer;
}

const section = (title, aside, ...content) => element("section", "", heading("h3", title, ...aside), ...content);

function partsOf(build, { result, log, is_log_cut, steps, artifacts }, address) {
  const { cache, tests, smoke } = result;
  const facts = [
    `build ${build.build_id}`, cache.worker && `on the worker ${cache.worker}`, cache.sandbox && `under ${cache.sandbox}`,
    tests && `tests: ${tests.passed} passed, ${tests.failed} failed, ${tests.skipped} skipped`,
    smoke && `smoke test: ${smoke.status.replace("_", " ")}`,
  ];
  const wholeLog = whole("the whole log", address?.("log"), `log ${build.build_id}`);
  const failures = (tests?.failures ?? []).map((each) => ({ ...each, message: `${each.name}: ${each.message}` }));
  return [
    element("div", "", element("p", "", result.summary), ...result.notes.map((note) => element("p", "faint", note)),
      element("p", "aside", element("code", "", build.command), ` \u00b7 ${facts.filter(Boolean).join(" \u00b7 ")}`)),
    messages("Errors", "bad", result.errors, result.error_count),
    messages("Failed tests", "bad", failures, tests?.failed),
    messages("Warnings", "miss", result.warnings, result.warning_count),
    timeline(steps, result),
    sizeReport(build, artifacts, result.artifact_count, address),
    section("Log", [is_log_cut ? "its end; " : "", is_log_cut || (log && address) ? wholeLog : ""],
      log ? focusable(element("pre", "log", log), "Log") : nothing(log === null ? "It has been evicted." : "It is empty.")),
  ].filter(Boolean);
}

const whole = (what, address, command) =>
  (address ? link(`Open ${what}`, address) : element("span", "", `for ${what}: `, element("code", "", `cachesvc ${command}`)));

function messages(title, colour, list, count) {
  const item = ({ file, line, column, message }) => element("li", "",
    file ? element("code", "", [file, line, column].filter(Boolean).join(":")) : "", message);
  return list.length && section(title, [count > list.length ? `${list.length} of ${counted(count)}` : ""],
    focusable(element("ul", `messages scroller ${colour}`, ...list.map(item)), title));
}

function timeline(steps, { cache, status }) {
  if (!steps?.length) {
    const why = !steps ? "Their list has been evicted." : status === "running" ? "They are listed once it has ended."
      : "None were recorded.";
    return cache.outcome !== "hit" && section("Steps", [], nothing(why));
  }
  const ordered = steps.toSorted((a, b) => (a.start_ms ?? 1e15) - (b.start_ms ?? 1e15));
  const length = (step) => (step.outcome === "ran" ? step.duration_ms : 0);
  const end = most(ordered, (step) => step.start_ms + length(step)) || 1;
  const scale = ["0", formatDuration(end / 2), formatDuration(end)];
  const rows = ordered.map((step) => {
    const colour = step.outcome === "reused" ? "hit" : step.children ? "grey" : "miss";
    const bar = step.start_ms === null ? "" : sized(element("i", colour), length(step) / end, step.start_ms / end);
    const time = (step.outcome === "reused" ? "saved " : "") + formatDuration(step.duration_ms);
    return element("div", "step", endsOf(step.command), element("div", "track", bar),
      element("span", colour === "miss" ? "" : "faint", time));
  });
  const axis = element("div", "step axis", element("span"), element("div", "", ticks("dates", scale)), element("span"));
  const area = element("div", "timeline scroller", axis, ...rows);
  const slowest = ordered.indexOf(steps.find((step) => step.outcome === "ran" && !step.children) ?? steps[0]);
  const { ran, reused } = cache.steps ?? {};
  const keys = cache.steps ? [key("miss", `${counted(ran)} ran`), key("hit", `${counted(reused)} reused`)] : [];
  const title = steps.length < ran + reused ? `The ${counted(steps.length)} slowest Steps` : "Steps";
  return section(title, [...keys, key("grey", "started others")], area,
    explorable(area, "Steps", rows, (at) => [whyOf(ordered[at]), element("code", "", ordered[at].command)], slowest));
}

function whyOf({ outcome, reason, changed, not_stored, start_ms }) {
  if (outcome === "reused") return start_ms === null ? "Reused, and never started." : "Reused.";
  const cause = STEP_REASONS[reason] ?? `${changed.slice(0, 3).join(", ") || "an input"} changed`;
  return `Ran: ${cause}${not_stored ? `; not stored, as ${not_stored}` : ""}.`;
}

function sizeReport(build, artifacts, count, address) {
  const change = (bytes) => element("span", signOf(bytes), bytes ? `${formatChange(bytes)} ` : "");
  const one = ({ artifact, rows }) => element("div", "",
    element("div", "heading", cut("b", "", artifact.path),
      element("span", "", change(artifact.size_delta), " ", element("b", "", formatSize(artifact.size)))),
    rows.length ? ranked(`The largest parts of ${artifact.path}`, "blue", rows.map((row) => (
      { name: cut("code", "", row.name), weight: row.size, remark: change(row.size_delta), amount: formatSize(row.size) }))) : "",
    artifact.dependencies.length ? element("p", "readout", `Needs ${artifact.dependencies.join(", ")}`) : "");
  const more = count > artifacts.length ? `${artifacts.length} of ${counted(count)} artifacts; ` : "";
  return artifacts.length && section("Size report",
    [more, whole("the full report", address?.("report"), `report ${build.build_id}`)],
    element("div", "multiples", ...artifacts.map(one)));
}
