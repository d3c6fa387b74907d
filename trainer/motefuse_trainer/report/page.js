"use strict";
// The report's list of incidents and its controls. They choose what charts.js draws.
const { element } = Charts;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const recordings = data.recordings.map((one) => ({ ...one, clock: new Charts.Clock(one) }));
const entries = data.incidents;
const timeline = new Charts.Timeline(byId("timeline"));
const FIRST_CHANNELS = 8, LIST_PAGE = 200;
let current = 0, chosen, listed = LIST_PAGE, drawing = Promise.resolve(), unsaved = false;

// The inverse of `Arrays.add` in packing.py.
const unpacked = new Map();
function unpack(key) {
  async function inflate({ type, first, unit, steps }) {
    const text = atob(steps), bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const Steps = { int8: Int8Array, int16: Int16Array, int32: Int32Array, float64: Float64Array }[type];
    const numbers = new Float64Array(new Steps(await new Response(stream).arrayBuffer()));
    for (let at = 0, sum = first; at < numbers.length; at++) numbers[at] = sum += numbers[at] * unit;
    return numbers;
  }
  if (!unpacked.has(key)) unpacked.set(key, inflate(data.arrays[key]));
  return unpacked.get(key);
}

const milliseconds = new Map();
async function unpackTimes(key) {
  const microseconds = await unpack(key);
  if (!milliseconds.has(key)) milliseconds.set(key, microseconds.map((time) => time / 1000));
  return milliseconds.get(key);
}

async function unpackSeries(stored) {
  const [times, summarised, counts, gaps] = await Promise.all([
    unpackTimes(stored.times), unpackTimes(stored.summarised), unpack(stored.counts), unpack(stored.gaps),
  ]);
  const values = counts.map((count) => count * stored.scale);
  for (let at = 0; at < gaps.length; at += 2) values.fill(NaN, gaps[at], gaps[at + 1]);
  return { ...stored, times, values, summarised };
}

// A chosen incident's causes come first, each with its baselines and its evidence.
async function lanesOf({ probability, channels }) {
  const causes = chosen?.causes ?? [];
  const others = data.channel_order.filter((at) => !causes.includes(at));
  const room = byId("all-channels").checked ? Infinity : Math.max(0, FIRST_CHANNELS - causes.length);
  const cause = async ({ lines, ...channel }) => ({
    ...(await unpackSeries(channel)), tag: "cause", lines: await Promise.all(lines.map(unpackSeries)),
  });
  return Promise.all([
    ...(probability ? [unpackSeries(probability)] : []),
    ...causes.flatMap((at) => [cause(channels[at]), ...(channels[at].evidence ? [unpackSeries(channels[at].evidence)] : [])]),
    ...others.slice(0, room).map((at) => unpackSeries({ ...channels[at], lines: [], levels: chosen ? channels[at].levels : [] })),
  ]);
}

// Drawings wait for each other, so that the last one asked for is the one that stays.
function draw(...view) {
  const root = byId("timeline");
  root.ariaBusy = "true";
  const mine = (drawing = drawing.catch(reportError).then(async () => {
    const recording = recordings[current];
    const bands = await Promise.all(recording.bands.map(async (band) => ({ ...band, spans: await unpackTimes(band.spans) })));
    if (!data.labelled) bands.unshift({ name: "real", kind: "marked", spans: Review.markedSpans(entries, current) });
    timeline.setData({ ...recording, bands, lanes: await lanesOf(recording) }, ...view);
    if (mine === drawing) root.ariaBusy = "false";
  }));
}

const wanted = () => entries.filter(({ kind }) => ["", kind].includes(byId("kind")?.value ?? ""));

function entryWords({ recording, start, length, delay, cause }) {
  const where = recordings[1] ? ` in ${recordings[recording].name}` : "";
  const when = `${recordings[recording].clock.text(start)}${where}`;
  return [when, [length && `for ${length}`, delay && `alarm after ${delay}`].filter(Boolean).join(", "), cause];
}

function list() {
  const rows = wanted().slice(0, listed).map((entry, row) => {
    const [when, length, cause] = entryWords(entry);
    entry.button = element(
      "button", { onclick: () => choose(entry, true), ariaCurrent: String(entry === chosen) },
      element("span", { className: `kind ${entry.kind.replace(" ", "-")}` }, entry.kind), " ", element("b", {}, when), " ",
      element("span", { className: "detail" }, length), " ", element("span", { className: "detail cause" }, cause),
    );
    return element("li", {}, entry.button, ...(data.labelled ? [] : [Review.choices(entry, `real-${row}`, marked)]));
  });
  byId("incidents").replaceChildren(...rows);
  byId("more").hidden = wanted().length <= listed;
  byId("nothing").hidden = rows.length > 0;
}

function choose(entry, scroll) {
  chosen?.button?.setAttribute("aria-current", "false");
  chosen = entry;
  entry?.button?.setAttribute("aria-current", "true");
  byId("chosen").value = entry ? `${entry.kind}: ${entryWords(entry).filter(Boolean).join("; ")}` : "";
  if (!entry) return draw();
  byId("recording").selectedIndex = current = entry.recording;
  const margin = Math.max(30 * recordings[current].step, entry.end - entry.start);
  timeline.cursor = entry.start;
  draw(entry.start - margin, entry.end + margin);
  if (scroll) byId("charts").scrollIntoView();
}

function visit(direction) {
  const all = wanted(), at = all.indexOf(chosen);
  const next = at < 0 ? all.at(direction > 0 ? 0 : -1) : all[at + direction];
  if (!next) return;
  choose(next);
  if (next.button?.isConnected) byId("incidents").parentElement.scrollTop = next.button.offsetTop;
}

function marked() {
  unsaved = true;
  byId("progress").value = Review.progress(entries);
  byId("save").disabled = !entries.some(({ real }) => real);
  draw(timeline.from, timeline.to);
}

function addMissed(from, to) {
  const [start, end] = [from, to].map((time) => timeline.nearest(time));
  const cause = `until ${recordings[current].clock.text(end)}`;
  entries.push({ kind: "added", recording: current, start, end, cause, causes: [], real: true });
  entries.sort((one, other) => one.recording - other.recording || one.start - other.start);
  list();
  marked();
}

recordings.forEach(({ name }) => byId("recording").add(new Option(name)));
byId("recording").onchange = () => {
  current = byId("recording").selectedIndex;
  choose(undefined);
};
const actions = {
  previous: () => visit(-1),
  next: () => visit(1),
  whole: () => choose(undefined),
  "zoom-in": () => timeline.zoom(0.5),
  "zoom-out": () => timeline.zoom(2),
  earlier: () => timeline.pan(-0.5),
  later: () => timeline.pan(0.5),
  "all-channels": () => draw(timeline.from, timeline.to),
  more() {
    listed += LIST_PAGE;
    list();
  },
  "add-view": () => addMissed(timeline.from, timeline.to),
  save() {
    Review.save(entries, recordings);
    unsaved = false;
  },
};
for (const [id, action] of Object.entries(actions)) byId(id)?.addEventListener("click", action);
byId("kind")?.addEventListener("change", list);
timeline.onDrag = (start, end) => (byId("marking")?.checked ? addMissed(start, end) : timeline.show(start, end));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
if (!data.labelled) byId("progress").value = Review.progress(entries);
byId("all-channels").parentElement.hidden = data.channel_order.length <= FIRST_CHANNELS;
list();
draw();
drawing.then(() => {
  for (const root of document.querySelectorAll(".curve")) Charts.curve(root, data.curves[root.id], root.dataset.axis, "Event rows alarmed");
});
