"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const INK = "#1d2733", FAINT = "#d5dbe1", LINE = "#2667a8";
const BANDS = [["events", "#e69f00"], ["alarms", "#c4362e"], ["unknown", "#8793a0"]];
const LEFT = 130, BAND = 18, LANE = 66, AXIS = 26;
const short = (number) => String(Number(number.toPrecision(4)));

function surface(canvas, height) {
  const ratio = window.devicePixelRatio, width = canvas.clientWidth;
  canvas.style.height = height + "px";
  Object.assign(canvas, { width: width * ratio, height: height * ratio });
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  pen.write = (text, x, y, align, most) => {
    Object.assign(pen, { fillStyle: INK, textAlign: align });
    pen.fillText(text, x, y, most);
  };
  pen.box = (colour, ...place) => {
    pen.fillStyle = colour;
    pen.fillRect(...place);
  };
  return [pen, width];
}

let recording, from, to, dragStart = null;

function timeAt(tick) {
  const [knownTick, knownSeconds] = recording.clock.findLast(([at]) => at <= tick);
  const seconds = knownSeconds + (tick - knownTick) * recording.period;
  if (!recording.dated) return Number(seconds.toFixed(3)) + " s";
  // Swedish dates are written as ISO 8601 is.
  return new Date(seconds * 1000).toLocaleString("sv", { timeZone: recording.zone ?? "UTC" });
}

function drawLane(pen, channel, top, x, width) {
  const first = Math.floor(from / recording.bucket), end = Math.ceil(to / recording.bucket);
  const columns = [];
  for (let at = first; at < end; at++) {
    const low = channel.low[at], pixel = Math.round(x(Math.max(from, at * recording.bucket))), last = columns.at(-1);
    if (low === null) columns.push(null);
    else if (last?.pixel !== pixel) columns.push({ pixel, low, high: low + channel.rise[at] });
    else Object.assign(last, { low: Math.min(last.low, low), high: Math.max(last.high, low + channel.rise[at]) });
  }
  pen.box(FAINT, 0, top, width, 1);
  pen.write(channel.unit ? `${channel.name}, ${channel.unit}` : channel.name, 0, top + LANE / 2, "left", LEFT - 8);
  const known = columns.filter(Boolean);
  if (!known.length) return;
  const least = known.reduce((so, one) => Math.min(so, one.low), Infinity);
  const most = known.reduce((so, one) => Math.max(so, one.high), -Infinity);
  const y = (counts) => top + LANE - 8 - ((counts - least) / (most - least || 1)) * (LANE - 16);
  pen.write(short(most * channel.resolution), LEFT - 6, top + 10, "right");
  pen.write(short(least * channel.resolution), LEFT - 6, top + LANE - 8, "right");
  pen.beginPath();
  columns.forEach((column, at) => {
    if (!column) return;
    pen[columns[at - 1] ? "lineTo" : "moveTo"](column.pixel, y(column.low));
    pen.lineTo(column.pixel, y(column.high) - 0.5);
  });
  pen.strokeStyle = LINE;
  pen.stroke();
}

function drawTimeline(dragEnd) {
  const top = BANDS.length * BAND, bottom = top + recording.channels.length * LANE;
  const [pen, width] = surface(byId("timeline"), bottom + AXIS);
  const x = (tick) => LEFT + ((tick - from) / (to - from)) * (width - LEFT);
  BANDS.forEach(([name, colour], row) => {
    pen.write(name, 0, (row + 0.5) * BAND, "left");
    for (const [start, end] of recording[name].filter(([start, end]) => end > from && start < to)) {
      const left = x(Math.max(start, from)), wide = Math.max(1.5, x(Math.min(end, to)) - left);
      pen.box(colour, left, row * BAND + 3, wide, BAND - 6);
      if (name === "events") pen.box(colour + "30", left, top, wide, bottom - top);
    }
  });
  recording.channels.forEach((channel, lane) => drawLane(pen, channel, top + lane * LANE, x, width));
  const marks = Math.max(1, Math.floor((width - LEFT) / 230));
  for (let mark = 0; mark <= marks; mark++) {
    const tick = Math.round(from + ((to - 1 - from) * mark) / marks);
    pen.box(INK, x(tick) - (mark === marks), bottom, 1, 5);
    pen.write(timeAt(tick), x(tick), bottom + 16, mark === 0 ? "left" : mark === marks ? "right" : "center");
  }
  if (dragEnd !== undefined) pen.box(LINE + "30", x(dragStart), 0, x(dragEnd) - x(dragStart), bottom);
}

function show(start, end) {
  from = Math.max(0, Math.floor(Math.min(start, recording.ticks - 10)));
  to = Math.min(recording.ticks, Math.ceil(Math.max(end, from + 10)));
  byId("range").value = `${timeAt(from)} to ${timeAt(to - 1)}` + (recording.zone ? `, ${recording.zone}` : "");
  drawTimeline();
}

function tickUnder(event) {
  const share = (event.offsetX - LEFT) / (event.target.clientWidth - LEFT);
  return from + Math.min(1, Math.max(0, share)) * (to - from);
}

let visited;
function visit(direction) {
  const spans = [...recording.events, ...recording.alarms].sort((one, other) => one[0] - other[0]);
  const span = direction > 0 ? spans.find(([start]) => start > visited[1]) : spans.findLast(([, end]) => end < visited[0]);
  if (!span) return;
  visited = span;
  const margin = Math.max(60, span[1] - span[0]);
  show(span[0] - margin, span[1] + margin);
}

function showWhole() {
  recording = data.recordings[byId("recording").selectedIndex];
  visited = [Infinity, -1];
  show(0, recording.ticks);
}

function drawCurve(canvas) {
  const points = data.curves[canvas.id], [pen, width] = surface(canvas, 230);
  const most = Math.max(...points.map(([along]) => along)) || 1;
  const x = (along) => 64 + (along / most) * (width - 90), y = (share) => 185 - share * 175;
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    pen.box(FAINT, x(0), y(share), width - 90, 1);
    pen.write(100 * share + "%", x(0) - 8, y(share), "right");
    pen.write(Number((share * most).toPrecision(2)), x(share * most), 200, "center");
  }
  pen.write(canvas.dataset.axis, x(most / 2), 220, "center");
  pen.strokeStyle = LINE;
  points.forEach(([along, share]) => pen.lineTo(x(along), y(share)));
  pen.stroke();
  for (const [along, share, own] of points) {
    const size = own ? 10 : 5;
    pen.box(own ? BANDS[1][1] : LINE, x(along) - size / 2, y(share) - size / 2, size, size);
  }
  pen.rotate(-Math.PI / 2);
  pen.write("Event rows alarmed", -y(0.5), 8, "center");
}

function drawAll() {
  drawTimeline();
  document.querySelectorAll(".curve").forEach(drawCurve);
}

data.recordings.forEach(({ name }) => byId("recording").add(new Option(name)));
byId("recording").onchange = byId("whole").onclick = showWhole;
byId("next").onclick = () => visit(1);
byId("previous").onclick = () => visit(-1);
Object.assign(byId("timeline"), {
  onpointerdown(event) {
    dragStart = tickUnder(event);
    event.target.setPointerCapture(event.pointerId);
  },
  onpointermove: (event) => dragStart === null || drawTimeline(tickUnder(event)),
  onpointerup(event) {
    const ends = [dragStart, tickUnder(event)].sort((one, other) => one - other);
    dragStart = null;
    if (ends[1] - ends[0] > (to - from) / 300) show(...ends);
    else drawTimeline();
  },
  ondblclick: showWhole,
});
window.onresize = drawAll;
showWhole();
drawAll();
