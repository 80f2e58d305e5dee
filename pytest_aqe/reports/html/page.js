"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const { verdict, coverage } = data;
const PAGE = 50;
const TONES = {
  deploy: "good", met: "good", passed: "good", warn: "warn", warns: "warn", warning: "warn",
  "not run": "warn", flaky: "warn", block: "bad", blocks: "bad", "not measured, blocks": "bad", failed: "bad",
  error: "bad", unfinished: "bad",
};

// Children that are strings become text nodes, so no data is ever read as markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((each) => each || each === 0));
  return element;
}
const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const code = (text) => h("code", {}, text);
const tag = (text) => h("span", { class: `tag ${TONES[text] ?? ""}` }, text);
const whole = (number) => Math.round(number).toLocaleString("en");
const share = (part, all) => (all ? `${(Math.floor((1000 * part) / all) / 10).toFixed(1)}%` : "100.0%");
const place = (path, first, last) => path + (first ? `:${first}` : "") + (last > first ? `-${last}` : "");
const time = (seconds) =>
  seconds < 60 ? `${seconds.toFixed(seconds < 10 ? 2 : 0)}s`
    : `${Math.floor(Math.round(seconds) / 60)}m ${Math.round(seconds) % 60}s`;

function section(id, title, ...children) {
  document.querySelector("nav").append(h("a", { href: `#${id}` }, title));
  document.querySelector("main").append(h("section", { id }, h("h2", {}, title), ...children));
}

// Only a page of rows is in the document at first, however many there are.
function table(label, columns, cells) {
  const kind = (column) => (column.startsWith("#") ? { class: "number" } : {});
  const body = h("tbody", {});
  const more = h("button", { type: "button" });
  let rows = [];
  function extend(count) {
    const next = rows.slice(body.children.length, body.children.length + count);
    body.append(...next.map((row) =>
      h("tr", {}, cells(row).map((cell, n) => h("td", kind(columns[n]), cell)))));
    more.hidden = body.children.length === rows.length;
    more.textContent = `Show more (${whole(rows.length - body.children.length)} left)`;
  }
  more.addEventListener("click", () => extend(10 * PAGE));
  const head = h("tr", {}, columns.map((each) => h("th", kind(each), each.replace("#", ""))));
  const scroll = { class: "scroll", tabindex: 0, role: "group", "aria-label": label };
  return {
    element: h("div", {}, h("div", scroll, h("table", {}, h("thead", {}, head), body)), more),
    show(chosen) {
      rows = chosen;
      body.replaceChildren();
      extend(PAGE);
      return this.element;
    },
  };
}

const leftOut = (total, listed) =>
  total > listed.length && h("p", { class: "soft" }, `and ${whole(total - listed.length)} more`);

function showVerdict() {
  const word = verdict.decision[0].toUpperCase() + verdict.decision.slice(1);
  document.title = `${word}: ${data.title}`;
  const about = [data.title, verdict.commit?.slice(0, 10), data.started.replace("T", " "), data.environment];
  document.getElementById("about").append(about.filter(Boolean).join(" \u00b7 "));
  const items = [["Blocks", verdict.blockers], ["Warns", verdict.warnings], ["Note", verdict.notes]]
    .flatMap(([label, texts]) => texts.map((text) => h("li", {}, h("b", {}, `${label}: `), text)));
  fill(document.getElementById("verdict"), { class: TONES[verdict.decision] },
    [h("h1", {}, word), h("p", {}, data.weakest), items.length > 0 && h("ul", {}, items)]);
  const { counts } = verdict;
  const figures = {
    Tests: whole(counts.tests), Ran: whole(counts.ran), Unaffected: whole(counts.fresh),
    Failed: whole(counts.failures), "Time saved": time(counts.seconds_saved),
    "Line coverage": counts.lines ? share(counts.covered_lines, counts.lines) : "not measured",
  };
  document.getElementById("figures").append(...Object.entries(figures)
    .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

function showFailures() {
  if (!verdict.failures.length) return;
  const entries = verdict.failures.map((each, n) => h("details", n < 5 ? { open: "" } : {},
    h("summary", {}, code(each.id), " ", each.failed_on_base && tag("failed on the base too")),
    each.path && h("div", { class: "soft" }, place(each.path, each.line)),
    each.message && h("pre", {}, each.message),
    each.reproduce && h("pre", { class: "command" }, each.reproduce)));
  const causes = verdict.causes.filter((each) => each.path || each.remarks.length || each.failures > 1)
    .map((each) => h("li", {}, `${whole(each.failures)} \u00d7 `, code(each.message),
      each.path && [". Suspect: ", code(place(each.path, each.line))], each.remarks.map((text) => `; ${text}`)));
  section("failures", "Failures", causes.length > 0 && h("ul", {}, causes), entries, leftOut(verdict.counts.failures, entries));
}

function showChange() {
  const { uncovered, findings, counts } = verdict;
  if (uncovered.length) {
    const items = uncovered.map((each) => h("li", {}, code(place(each.path, each.first_line, each.last_line))));
    section("uncovered", "Untested changes", h("ul", {}, items), leftOut(counts.uncovered, items));
  }
  if (findings.length) {
    const rows = table("New findings", ["Level", "Rule", "Place", "Message"],
      (each) => [tag(each.level), `${each.check}: ${each.rule}`, code(place(each.path, each.line)),
        [each.message, each.detail && h("pre", {}, each.detail)]]);
    section("findings", "New findings", rows.show(findings), leftOut(counts.findings, findings));
  }
  const rules = table("Rules", ["Rule", "Result", "#Value", "#Threshold", "#Margin", "Detail"],
    ([title, value, threshold, margin, standing, text, details]) => [title, tag(standing), value, threshold, margin,
      [text, details.length > 0 && h("ul", {}, details.slice(0, 20).map((each) => h("li", {}, code(each))))]]);
  section("rules", "Rules", rules.show(data.rules));
}

function showPictures() {
  if (!data.pictures.length) return;
  section("pictures", "Pictures", data.pictures.flatMap((each) => [h("h3", {}, each.message),
    h("div", { class: "pictures" }, each.pictures.map(([caption, bytes]) => h("figure", {},
      h("figcaption", {}, caption), h("img", { src: `data:image/png;base64,${bytes}`, alt: `${caption}: ${each.message}` })))),
    each.left_out > 0 && h("p", { class: "soft" }, `Pictures left out: ${each.left_out}`)]));
}

function showTests() {
  const urgency = ([, status, outcome]) => (TONES[outcome] === "bad" ? 0 : status === "fresh" ? 2 : 1);
  const tests = [...data.tests].sort((a, b) => urgency(a) - urgency(b));
  const reasons = data.reasons.map((each) => each.toLowerCase());
  const views = {
    "All tests": () => tests,
    Failed: () => tests.filter((each) => urgency(each) === 0),
    Ran: () => tests.filter((each) => each[1] === "ran"),
    Unaffected: () => tests.filter((each) => each[1] === "fresh"),
    Skipped: () => tests.filter((each) => ["skipped", "xfailed"].includes(each[2])),
    "Slowest first": () => [...tests].sort((a, b) => b[3] - a[3]),
  };
  const rows = table("Tests", ["Test", "Outcome", "Why it ran or not", "#Time"],
    ([id, status, outcome, seconds, reason]) => [code(id), tag(outcome),
      `${{ ran: "Ran", fresh: "Unaffected", deferred: "Deferred" }[status] ?? "Owed"}: ${data.reasons[reason]}`, time(seconds)]);
  const search = h("input", { type: "search", "aria-label": "Search tests", placeholder: "Search names and reasons" });
  const view = h("select", { "aria-label": "Which tests" }, Object.keys(views).map((each) => h("option", {}, each)));
  const found = h("span", { class: "soft", role: "status" });
  function update() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = views[view.value]().filter(([id, , , , reason]) =>
      words.every((word) => reasons[reason].includes(word) || id.toLowerCase().includes(word)));
    found.textContent = `${whole(chosen.length)} of ${whole(tests.length)}`;
    rows.show(chosen);
  }
  for (const each of [search, view]) each.addEventListener("input", update);
  update();
  section("tests", "Tests", h("div", { class: "tools" }, search, view, found), rows.element);
}

function showCoverage() {
  if (coverage.reason) return section("coverage", "Coverage", h("p", {}, `Not shown, as ${coverage.reason}.`));
  const kinds = ["measured", "carried", "unknown"];
  const { total } = coverage;
  const missed = (each) => each.lines - each.covered_lines;
  const bar = (file) => h("div", {
    class: "bar", role: "img", "aria-label": kinds.map((kind) => `${file[`${kind}_lines`]} ${kind}`).join(", "),
  }, kinds.map((kind) => {
    const part = h("span", { class: kind });
    part.style.width = `${(100 * file[`${kind}_lines`]) / file.lines}%`;
    return part;
  }));
  const rows = table("Coverage", ["File", "Lines", "#Covered", "#Branches", "#Missed", "Missed lines"],
    (each) => [code(each.path), bar(each), share(each.covered_lines, each.lines),
      each.branches ? share(each.covered_branches, each.branches) : "", whole(missed(each)), each.missing]);
  const key = kinds.flatMap((kind) => [h("span", { class: `key ${kind}` }), `${whole(total[`${kind}_lines`])} ${kind}`]);
  section("coverage", "Coverage", h("p", {}, `${share(total.covered_lines, total.lines)} of ${whole(total.lines)} lines:`, key),
    rows.show([...coverage.files].sort((a, b) => missed(b) - missed(a))));
}

function chart(title, value, format, fromZero, all = data.runs) {
  const runs = all.filter((each) => Number.isFinite(value(each)));
  if (runs.length < 2) return null;
  const values = runs.map(value);
  const low = fromZero ? 0 : Math.max(Math.floor(Math.min(...values)) - 1, 0);
  const high = fromZero ? Math.max(...values) || 1 : Math.min(Math.ceil(Math.max(...values)) + 1, 100);
  const x = (n) => 56 + (416 * n) / (runs.length - 1);
  const y = (each) => 110 - (100 * (each - low)) / (high - low);
  const label = `${title}: from ${format(values[0])} to ${format(values.at(-1))} over ${runs.length} runs`;
  return h("figure", {}, h("figcaption", {}, title), svg("svg", { viewBox: "0 0 480 132", role: "img", "aria-label": label },
    [low, high].flatMap((each) => [svg("line", { x1: 56, x2: 472, y1: y(each), y2: y(each) }),
      svg("text", { x: 50, y: y(each) + 4, "text-anchor": "end" }, format(each))]),
    svg("text", { x: 56, y: 128 }, runs[0].started.slice(0, 10)),
    svg("text", { x: 472, y: 128, "text-anchor": "end" }, runs.at(-1).started.slice(0, 10)),
    svg("polyline", { points: values.map((each, n) => `${x(n)},${y(each)}`).join(" ") }),
    values.map((each, n) => svg("circle", { cx: x(n), cy: y(each), r: 3 },
      svg("title", {}, `${runs[n].started}: ${format(each)}`)))));
}

function showTrends() {
  const charts = [
    chart("Time of the run", (run) => run.seconds, time, true),
    chart("Time saved", (run) => run.seconds_saved, time, true),
    chart("Failures", (run) => run.failed, whole, true),
    chart("Line coverage", (run) => (100 * run.covered_lines) / run.lines, (each) => `${each.toFixed(1)}%`, false),
    ...Object.entries(data.measures).flatMap(([check, runs]) => Object.keys(runs.at(-1).metrics).filter((name) => name[0] !== "_").slice(0, 8).map((name) =>
      chart(`${check}: ${name}`, (run) => run.metrics[name], (each) => `${Number(each.toPrecision(3))}`, true, runs))),
  ].filter(Boolean);
  section("trends", "Trends", charts.length ? h("div", { class: "charts" }, charts) : h("p", {}, "Charts need two runs."));
}

for (const show of [showVerdict, showFailures, showChange, showPictures, showTests, showCoverage, showTrends]) show();
