// The cards about the chosen projects: their days, their misses and their sizes.

const LEAST_DAYS = 14, MOST_RANKED = 8, MOST_SERIES = 8, MOST_DOTS = 62;
const REASONS = {
  new: "Not built before",
  input_changed: "A source changed",
  outside_changed: "A file outside the project changed",
  command_changed: "The command changed",
  environment_changed: "A variable changed",
  toolchain_changed: "A tool changed",
  dependencies_changed: "The dependencies changed",
  settings_changed: "A setting changed",
  evicted: "The Entry was evicted",
  damaged: "The Entry was damaged",
  clean: "A clean build was asked for",
};

// Every day of the period, less the empty ones with which a long period would begin.
function daysOf(projects, { first_day, last_day }) {
  const days = new Map();
  for (let at = Date.parse(first_day); at <= Date.parse(last_day); at += 86400e3) {
    const day = new Date(at).toISOString().slice(0, 10);
    days.set(day, { day, hits: 0, misses: 0, saved_ms: 0, steps_saved_ms: 0, build_ms: 0 });
  }
  for (const { day, ...amounts } of projects.flatMap((project) => project.days)) {
    const sums = days.get(day) ?? days.get(last_day); // a clock that was set back
    for (const name in amounts) sums[name] += amounts[name];
  }
  const all = [...days.values()], first = all.findIndex((day) => day.hits + day.misses);
  return all.slice(Math.max(0, Math.min(first, all.length - LEAST_DAYS)));
}

function hitRateCard(days) {
  const builds = (day) => day.hits + day.misses, busiest = most(days, builds);
  const line = days.flatMap((day, at) => (builds(day) ? [[(at + 0.5) / days.length, day.hits / builds(day)]] : []));
  return card("Hit rate by day", [key("hit", "Hit rate"), key("pale", "Builds")], ...dayChart(
    "Hit rate by day", days, ["0", "50%", "100%"],
    (day) => [["pale", builds(day) / busiest / 2]],
    (day) => (builds(day)
      ? `${percent(day.hits, builds(day))}: ${plural(day.hits, "hit")}, ${plural(day.misses, "miss", "misses")}`
      : "No builds"),
    drawing("hit", { line, dots: line.length <= MOST_DOTS ? line : [] }),
  ));
}

function savedCard(days) {
  const [top, scale] = durationScale(most(days, (day) => day.saved_ms));
  return card("Time saved by day", [key("hit", "By hits"), key("blue", "By reused Steps")], ...dayChart(
    "Time saved by day", days, scale,
    (day) => [["hit", (day.saved_ms - day.steps_saved_ms) / top], ["blue", day.steps_saved_ms / top]],
    (day) => (day.hits + day.misses
      ? `${formatDuration(day.saved_ms)} saved, ${formatDuration(day.steps_saved_ms)} of it by Steps; ` +
        `${formatDuration(day.build_ms)} spent building`
      : "No builds"),
  ));
}

function reasonsCard(projects) {
  const counts = new Map();
  for (const { name, misses } of projects.flatMap((project) => project.reasons)) {
    counts.set(name, (counts.get(name) ?? 0) + misses);
  }
  const all = sum([...counts.values()], (misses) => misses);
  const rows = [...counts].sort((a, b) => b[1] - a[1]).map(([name, misses]) => ({
    name: cut("span", "", REASONS[name] ?? name), weight: misses,
    remark: element("span", "faint", percent(misses, all)), amount: counted(misses),
  }));
  const title = "Why builds missed";
  return card(title, [plural(all, "miss", "misses")], all ? ranked(title, "miss", rows) : nothing("None missed."));
}

function costsCard(projects, part, { title, aside, colour, times, empty }) {
  const costs = projects.flatMap((project) => project[part].map((cost) => ({ ...cost, project: project.name })));
  const rows = costs.sort((a, b) => b.ms - a.ms).slice(0, MOST_RANKED).map((cost) => {
    const name = endsOf(cost.name, projects.length > 1 ? `${cost.project}  ` : "");
    const remark = element("span", "faint", plural(cost.times, ...times));
    return { name, weight: cost.ms, remark, amount: formatDuration(cost.ms) };
  });
  return card(title, [aside], rows.length ? ranked(title, colour, rows) : nothing(empty));
}

const filesCard = (projects) => costsCard(projects, "files", {
  title: "Files that cost most", aside: "time of their misses", colour: "violet",
  times: ["miss", "misses"], empty: "No change of a file has caused a miss.",
});
const stepsCard = (projects) => costsCard(projects, "steps", {
  title: "Steps that cost most", aside: "time of their runs", colour: "blue",
  times: ["run"], empty: "No Step has been recorded.",
});

// Among several projects, each gets its first chart before any gets its second.
function sizesCard(projects) {
  const all = projects.flatMap((project) => project.sizes.map((series, rank) => ({ ...series, rank, project })));
  const shown = projects.length > 1 ? all.toSorted((a, b) => a.rank - b.rank).slice(0, MOST_SERIES) : all;
  const aside = shown.length < all.length ? "choose a project for all of its own" : "";
  const charts = element("div", "multiples", ...all.filter((series) => shown.includes(series)).map(sizeChart));
  return card("Artifact sizes", [aside], all.length ? charts : nothing("No build has made an artifact."));
}

// A size holds until the next build, so the line moves in steps.
function sizeChart({ path, target, user, points, project }) {
  const [[start, first], [end, last]] = [points[0], points.at(-1)];
  const [y, scale] = sizeScale(points.map(([, size]) => size), [0, 1]);
  const x = (at) => (points[at] ? (0.97 * (points[at][0] - start)) / (end - start || 1) : 1);
  const line = points.flatMap(([, size], at) => [[x(at), y(size)], [x(at + 1), y(size)]]);
  const spans = points.map((_, at) => sized(element("div", "point"), x(at + 1) - x(at), x(at)));
  const plot = element("div", "plot", ...spans, drawing("blue", { line }));
  const whose = user ? `${user}'s ${project.name}` : project.name;
  const name = path ?? "All outputs", title = cut("span", "", `${name}, of ${whose}: ${target}`);
  const hasTargets = project.sizes.some((other) => other.target !== target);
  title.replaceChildren(element("b", "", name), element("span", "faint", `  ${whose}${hasTargets ? `: ${target}` : ""}`));
  const told = (at) => {
    const change = at && points[at][1] - points[at - 1][1];
    return [formatMoment(points[at][0]), `${counted(points[at][1])} bytes${change ? `, ${formatChange(change)}` : ""}`];
  };
  return element("div", "",
    element("div", "heading", title, element("span", "",
      last === first ? "" : element("span", signOf(last - first), `${formatChange(last - first)}  `),
      element("b", "", formatSize(last)))),
    chart(scale, plot, [...new Set([formatMoment(start), formatMoment(end)])]),
    explorable(plot, `The size of ${name}`, spans, told, points.length - 1));
}
