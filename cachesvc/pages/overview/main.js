// What the reader has chosen, and the controls that change it. `served` is null in a file.

const PAGE_BUILDS = 20;
const PERIODS = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
const KINDS = {
  All: () => true,
  Failed: (build) => verdictOf(build)[0] === "bad",
  Misses: (build) => build.outcome === "miss",
  Hits: (build) => build.outcome === "hit",
};

const { title, overview, disk, workers, served } = JSON.parse(byId("data").textContent);
const state = { project: null, kind: "All", found: [] };
const isTeam = served !== null && served.user === null;

function addressOf(path, fields) {
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

const pageWith = (fields) => addressOf("./", { days: served.days, user: served.is_admin && served.user, ...fields });

function showProjects() {
  const projects = state.project ? [state.project] : overview.projects;
  const days = daysOf(projects, overview), total = (name) => sum(days, (day) => day[name]);
  const builds = total("hits") + total("misses");
  byId("figures").replaceChildren(...(builds ? [
    figure("Hit rate", percent(total("hits"), builds)),
    figure("Time saved", formatDuration(total("saved_ms"))),
    figure("Time building", formatDuration(total("build_ms"))),
    figure("Builds", counted(builds)),
  ] : []));
  byId("trends").replaceChildren(...(builds ? [hitRateCard(days), savedCard(days)] : [welcome()]));
  byId("costs").replaceChildren(...(builds ? [reasonsCard(projects), filesCard(projects), stepsCard(projects)] : []));
  byId("sizes").replaceChildren(...(builds ? [sizesCard(projects)] : []));
  findBuilds();
}

function welcome() {
  const server = new URL("./", location).href.slice(0, -1);
  const command = served ? `export CACHESVC_TOKEN=...\ncachesvc build --server ${server}` : "cachesvc build";
  return element("section", "card welcome",
    element("h2", "", overview.builds.length ? "No builds counted in this period" : "No builds yet"),
    nothing("Hit rate, time saved and sizes appear here once a project has been built."),
    element("pre", "", command));
}

function findBuilds() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  state.found = overview.builds.filter((build) => {
    const text = [build.build_id, build.user, build.project, build.command, build.cause].join(" ").toLowerCase();
    return KINDS[state.kind](build) && words.every((word) => text.includes(word)) &&
      (!state.project || build.project === state.project.name);
  });
  byId("builds").replaceChildren();
  listMore();
}

function listMore() {
  const list = byId("builds"), start = list.children.length;
  for (const build of state.found.slice(start, start + PAGE_BUILDS)) {
    const address = (route) => addressOf(`page/${route}`, { user: build.user, id: build.build_id });
    list.append(buildRow(build, isTeam, served ? address : null));
  }
  byId("count").textContent = `${list.children.length} of the latest ${plural(overview.builds.length, "build")}`;
  byId("more").hidden = list.children.length === state.found.length;
  return list.children[start];
}

function offer(id, labels, chosen, choose) {
  const buttons = labels.map((label, at) => {
    const button = element("button", "", label);
    button.setAttribute("aria-pressed", at === chosen);
    button.onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(at);
    };
    return button;
  });
  byId(id).replaceChildren(...buttons);
  byId(id).hidden = false;
}

function offerList(id, labels, chosen, choose) {
  const list = byId(id);
  list.replaceChildren(...labels.map((label) => element("option", "", label)));
  list.selectedIndex = chosen;
  list.onchange = () => choose(list.selectedIndex);
  list.hidden = labels.length < 3 && !chosen;
}

function offerServer() {
  const { periods, days, users, user } = served;
  offer("periods", periods.map((each) => plural(each, "day")), periods.indexOf(days),
    (at) => location.assign(pageWith({ days: periods[at] })));
  offerList("user", ["All users", ...users], users.indexOf(user) + 1,
    (at) => location.assign(pageWith({ user: users[at - 1] })));
  byId("sign-out").hidden = false;
}

function showMachine() {
  const running = overview.builds.filter((build) => build.status === "running").length;
  byId("machine").replaceChildren(diskCard(disk), queueCard(served, running, workers),
    served?.cache ? sharedCacheCard(served.cache) : "");
  if (isTeam && overview.users.length) byId("team").append(usersCard(overview.users, disk, pageWith));
}

document.title = `${title}: cachesvc`;
byId("title").textContent = title;
byId("kind").textContent = [
  `${PERIODS.formatRange(new Date(overview.first_day), new Date(overview.last_day))} (${overview.zone})`,
  served ? `signed in as ${served.reader}` : `written ${formatMoment(overview.made)}`,
].join(" \u00b7 ");
byId("notes").append(...overview.notes.map((note) => element("p", "alert", note)));
if (served) offerServer();
offerList("project", ["All projects", ...overview.projects.map((project) => project.name)], 0, (at) => {
  state.project = overview.projects[at - 1];
  showProjects();
});
offer("kinds", Object.keys(KINDS), 0, (at) => {
  state.kind = Object.keys(KINDS)[at];
  findBuilds();
});
offerDark(byId("theme"));
byId("search").oninput = findBuilds;
byId("more").onclick = () => listMore().firstChild.focus();
byId("jump").onclick = () => {
  byId("recent").scrollIntoView();
  (byId("builds").querySelector("summary") ?? byId("search")).focus({ preventScroll: true });
};
document.onkeydown = (event) => {
  const open = event.target.closest(".build[open]");
  if (event.key === "/" && event.target !== byId("search")) byId("search").focus();
  else if (event.key === "Escape" && open) {
    open.open = false;
    open.firstChild.focus();
  } else return;
  event.preventDefault();
};
byId("controls").hidden = false;
byId("recent").hidden = byId("jump").hidden = !overview.builds.length;
showProjects();
showMachine();
