"use strict";
// Charts of plain data, drawn by Plotly. Nothing here knows the page or how its data is stored.
//
// Times are in milliseconds, in order. Spans are a flat list: start, end, start, end...
//   series: {times, values}, where NaN starts a gap
//   lane:   {name, unit, decimals, times, values}, and optionally
//           tag (a word beside the name), range (of the axis), levels [{name, kind, value}],
//           lines [{name, kind, times, values}], and summarised (spans that have only some of their points)
//   band:   {name, kind, spans}
// Plotly reads markup in its labels, so names and units go into the page's own elements, as text.
const Charts = (() => {
  const COLOURS = {
    reading: "#1f5fa0", event: "#d98e00", alarm: "#c4362e", unknown: "#77838f", marked: "#0a7d5a", grid: "#e3e8ed",
    limit: "#c4362e", guard: "#7b3fa0", normal: "#0a7d5a", baseline: "#b35c00", threshold: "#c4362e",
  };
  const DASHES = { limit: "solid", guard: "dashdot", normal: "dot", baseline: "solid", threshold: "dash" };
  const FONT = { family: "system-ui, sans-serif", size: 11, color: "#1d2733" };
  const CLEAR = { paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)", showlegend: false, font: FONT };
  const RIGHT = 8, LEAST_DRAG = 6, LEAST_STEPS = 8;
  const NEAR = 1.5; // times the height of the values in view

  function element(tag, properties = {}, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  // The position of the last time that is not after `time`, or -1.
  function indexAt(times, time) {
    let low = -1, high = times.length;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (times[middle] <= time) low = middle;
      else high = middle;
    }
    return low;
  }

  const within = (spans, time) => spans !== undefined && indexAt(spans, time) % 2 === 0;
  const iso = (time) => new Date(time).toISOString().slice(0, -1).replace("T", " ");
  const number = (value, decimals) => value.toLocaleString("en", { maximumFractionDigits: decimals });
  const amount = (value, lane) => `${number(value, lane.decimals)} ${lane.unit}`.trim();

  // Writes times as a log does: as seconds, as dates with no zone, or as dates in a zone.
  class Clock {
    constructor({ dated, zone }) {
      this.dated = dated;
      this.zone = zone && new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
    }

    offsetText(time) {
      return this.zone ? this.zone.format(time).split("GMT")[1] || "+00:00" : "";
    }

    offset(time) {
      const text = this.offsetText(time);
      return text ? -Date.parse(`1970-01-01T00:00${text.slice(0, 6)}`) : 0;
    }

    // In the form that a file of events takes.
    stamp(time) {
      if (!this.dated) return String(Number((time / 1000).toFixed(6)));
      return iso(time + this.offset(time)).replace(/\.000$/, "") + this.offsetText(time);
    }

    text(time) {
      return this.stamp(time) + (this.dated ? "" : " s");
    }

    // Plotly's axes have no zones, so a view keeps the offset of its start.
    axisFrom(start) {
      const offset = this.offset(start);
      return this.dated ? (time) => iso(time + offset) : (time) => time / 1000;
    }
  }

  // The positions of the first, lowest, highest and last point in each column of pixels. A line through these
  // looks like one through every point, and each of them was really read.
  function envelope({ times, values }, from, to, pixel) {
    const end = Math.min(times.length, indexAt(times, to) + 2), picked = [];
    let at = Math.max(0, indexAt(times, from));
    while (at < end) {
      const stop = from + (Math.floor((times[at] - from) / pixel) + 1) * pixel;
      let first = -1, low = -1, high = -1;
      do {
        if (first < 0 && !Number.isNaN(values[at])) first = low = high = at;
        else if (values[at] < values[low]) low = at;
        else if (values[at] > values[high]) high = at;
        at++;
      } while (at < end && times[at] < stop);
      for (const one of [first, Math.min(low, high), Math.max(low, high), at - 1]) {
        if (one > (picked.at(-1) ?? -1)) picked.push(one);
      }
    }
    return picked;
  }

  // A line that holds each value until the next, and dots where single points can be told apart.
  function trace(series, summarised, { from, to, pixel, place }) {
    const { times, values } = series, line = { x: [], y: [] }, dots = { x: [], y: [] };
    const picked = envelope(series, from, to, pixel), sparse = picked.length < (to - from) / pixel / 5;
    let least = Infinity, most = -Infinity;
    const add = (points, time, value) => {
      points.x.push(place(time));
      points.y.push(value);
    };
    picked.forEach((at, order) => {
      const time = times[at], value = values[at], next = picked[order + 1];
      if (Number.isNaN(value)) return;
      if (time <= to) [least, most] = [Math.min(least, value), Math.max(most, value)];
      const alone = times[next] - time > 3 * pixel && within(summarised, (time + times[next]) / 2);
      add(line, time, value);
      if (sparse || alone) add(dots, time, value);
      // The last value before a gap is at least a pixel long, so that it shows.
      if (!alone && Number.isNaN(values[next])) add(line, Math.max(times[next], time + pixel), value);
      if (alone || Number.isNaN(values[next])) add(line, time, null);
    });
    return { line, dots, least, most };
  }

  // Filled boxes over the spans in view, each wide enough to see.
  function boxes(spans, bottom, top, fillcolor, { from, to, pixel, place }) {
    const joined = [], x = [], y = [];
    for (let at = Math.max(0, indexAt(spans, from)) & ~1; spans[at] <= to; at += 2) {
      if (spans[at + 1] <= from) continue;
      const start = Math.max(from, spans[at]), end = Math.max(Math.min(to, spans[at + 1]), start + 2 * pixel);
      if (start <= joined.at(-1)?.[1]) joined.at(-1)[1] = end;
      else joined.push([start, end]);
    }
    for (const [start, end] of joined) {
      x.push(...[start, start, end, end, start, start].map(place));
      y.push(bottom, top, top, bottom, bottom, null);
    }
    return { x, y, mode: "none", fill: "toself", fillcolor };
  }

  // The values in view, and the thresholds that are near enough not to flatten them.
  function axisRange(lane, drawn, lines) {
    if (lane.range) return lane.range;
    if (drawn.least > drawn.most) return [0, 1];
    const size = Math.max(drawn.most - drawn.least, 4 * 10 ** -lane.decimals);
    const others = [...(lane.levels ?? []).map((level) => level.value), ...lines.flatMap((one) => [one.least, one.most])];
    const near = others.filter((value) => value > drawn.least - NEAR * size && value < drawn.most + NEAR * size);
    const low = Math.min(drawn.least, ...near), high = Math.max(drawn.most, ...near);
    const margin = high > low ? 0.08 * (high - low) : size / 2;
    return [low - margin, high + margin];
  }

  function legend(lane) {
    const entries = new Map();
    for (const { name, kind, value } of [...(lane.levels ?? []), ...(lane.lines ?? [])]) {
      if (!entries.has(name)) entries.set(name, { kind, values: [] });
      if (value !== undefined) entries.get(name).values.push(number(value, lane.decimals));
    }
    return [...entries].map(([name, { kind, values }]) => {
      const swatch = element("i");
      swatch.style.borderTop = `2px ${{ solid: "solid", dot: "dotted" }[DASHES[kind]] ?? "dashed"} ${COLOURS[kind]}`;
      return element("span", { className: "key" }, swatch, `${name} ${values.join(kind === "normal" ? " to " : " and ")}`.trim());
    });
  }

  // Lanes and bands over one time axis, with a cursor. `onDrag(start, end)` is called after a drag, and zooms
  // unless it is replaced. The root needs the styles in charts.css.
  class Timeline {
    constructor(root) {
      this.root = root;
      this.onDrag = (start, end) => this.show(start, end);
      this.range = element("output", { className: "range" });
      this.time = element("output", { className: "time" });
      this.strip = element("div", { className: "plot strip", ariaHidden: "true" });
      this.body = element("div");
      this.cursorLine = element("div", { className: "cursor", hidden: true });
      this.dragBox = element("div", { className: "drag", hidden: true });
      const head = element("div", { className: "head" }, element("p", {}, this.range, this.time), this.strip);
      root.append(head, this.body, this.cursorLine, this.dragBox);
      this.#listen();
      new ResizeObserver(() => this.data && root.clientWidth !== this.width && this.draw()).observe(root);
    }

    // `step` is the usual time between readings.
    setData({ clock, start, end, step, bands, lanes }, from = start, to = end) {
      this.data = { clock, start, end, step, bands, lanes };
      this.rows?.forEach(({ plot }) => Plotly.purge(plot));
      this.rows = lanes.map((lane) => {
        const value = element("span", { className: "value" }), plot = element("div", { className: "plot", ariaHidden: "true" });
        const title = element("p", {}, element("b", { className: "name" }, lane.name));
        if (lane.unit) title.append(element("span", {}, lane.unit));
        if (lane.tag) title.append(element("span", { className: "tag" }, lane.tag));
        const keys = element("p", { className: "legend" }, ...legend(lane));
        return { lane, value, plot, box: element("div", { className: "lane" }, element("div", {}, title, value), keys, plot) };
      });
      this.body.replaceChildren(...this.rows.map(({ box }) => box));
      this.show(from, to);
    }

    show(from, to) {
      const { start, end, step } = this.data;
      const length = Math.min(end - start, Math.max(to - from, LEAST_STEPS * step));
      this.from = Math.max(start, Math.min(end - length, (from + to - length) / 2));
      this.to = this.from + length;
      this.draw();
    }

    zoom(factor) {
      const centre = this.cursor ?? (this.from + this.to) / 2;
      this.show(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
    }

    pan(share) {
      const shift = share * (this.to - this.from);
      this.show(this.from + shift, this.to + shift);
    }

    draw() {
      const { from, to } = this, { clock, bands } = this.data;
      this.width = this.root.clientWidth;
      const view = { from, to, pixel: (to - from) / Math.max(100, this.width - 70), place: clock.axisFrom(from) };
      const drawings = this.rows.map(({ lane }) => {
        const drawn = trace(lane, lane.summarised, view);
        const lines = (lane.lines ?? []).map((one) => ({ ...trace(one, one.summarised, view), kind: one.kind }));
        return { drawn, lines, range: axisRange(lane, drawn, lines) };
      });
      // All lanes share the margin that the longest label needs, so that their times line up.
      const letters = drawings.flatMap(({ range }) => {
        const decimals = Math.max(0, Math.min(20, Math.ceil(-Math.log10((range[1] - range[0]) / 5))));
        return range.map((value) => number(value, 0).length + decimals + 1);
      });
      this.left = Math.max(62, 8 + 7 * Math.max(...letters));
      const xaxis = {
        type: clock.dated ? "date" : "linear", range: [from, to].map(view.place), gridcolor: COLOURS.grid, zeroline: false,
        nticks: Math.max(3, Math.floor(this.width / 95)), tickangle: 0, exponentformat: "none", ticksuffix: clock.dated ? "" : " s",
      };
      const plot = (target, traces, height, bottom, axis, yaxis) => {
        const margin = { l: this.left, r: RIGHT, t: 4, b: bottom };
        const layout = { ...CLEAR, width: this.width, height, margin, xaxis: { ...xaxis, ...axis }, yaxis };
        Plotly.react(target, traces, layout, { staticPlot: true });
      };

      const strips = bands.map(({ spans, kind }, row) => boxes(spans, row - 0.36, row + 0.36, COLOURS[kind], view));
      plot(this.strip, strips, 15 * bands.length + 42, 38, { ticks: "outside", ticklen: 3 }, {
        range: [bands.length - 0.5, -0.5], tickvals: bands.map((_, row) => row), ticktext: bands.map(({ name }) => name),
        showgrid: false, zeroline: false,
      });
      const shaded = bands.filter(({ kind }) => kind === "event" || kind === "marked");
      this.rows.forEach(({ lane, plot: target }, row) => {
        const { drawn, lines, range } = drawings[row];
        const style = (kind) => ({ mode: "lines", line: { color: COLOURS[kind], dash: DASHES[kind], width: 1.2, shape: "hv", simplify: false } });
        const traces = [
          ...shaded.map(({ spans, kind }) => boxes(spans, ...range, COLOURS[kind] + "28", view)),
          { ...drawn.line, ...style("reading"), name: "line" },
          { ...drawn.dots, mode: "markers", marker: { color: COLOURS.reading, size: 4 }, name: "dots" },
          ...lines.map(({ line, kind }) => ({ ...line, ...style(kind), name: kind })),
          ...(lane.levels ?? []).map(({ value, kind }) => ({ x: [from, to].map(view.place), y: [value, value], ...style(kind), name: kind })),
        ];
        plot(target, traces, 110, 6, { showticklabels: false }, {
          type: "linear", range: [...range], nticks: 4, gridcolor: COLOURS.grid, zeroline: false, exponentformat: "none", separatethousands: true,
        });
      });
      const whole = (time) => clock.text(this.data.step < 1000 ? Math.round(time) : Math.round(time / 1000) * 1000);
      this.range.value = `${whole(from)} to ${whole(to)}`;
      this.point(this.cursor >= from && this.cursor <= to ? this.cursor : undefined);
    }

    // Put the cursor at a time, and write each lane's value then. With no time, take it away.
    point(time) {
      this.cursor = time;
      this.cursorLine.hidden = time === undefined;
      this.time.value = time === undefined ? "" : this.data.clock.text(time);
      this.cursorLine.style.left = `${this.#x(time ?? this.from)}px`;
      for (const { lane, value } of this.rows) {
        const at = indexAt(lane.times, time), reading = lane.values[at] ?? NaN;
        if (time === undefined) value.textContent = "";
        else if (within(lane.summarised, time) && lane.times[at] !== time) value.textContent = "not kept";
        else value.textContent = Number.isNaN(reading) ? "none" : amount(reading, lane);
      }
    }

    // The time of the nearest point, unless that is across a gap.
    nearest(time) {
      const { times } = this.data.lanes[0], at = indexAt(times, time);
      const found = at < 0 || times[at + 1] - time < time - times[at] ? times[at + 1] : times[at];
      return Math.abs(found - time) <= Math.max(this.data.step, (this.to - this.from) / 200) ? found : Math.round(time);
    }

    #x(time) {
      return this.left + ((time - this.from) / (this.to - this.from)) * (this.width - this.left - RIGHT);
    }

    #timeUnder(event) {
      const share = (event.clientX - this.root.getBoundingClientRect().left - this.left) / (this.width - this.left - RIGHT);
      return this.from + Math.max(0, Math.min(1, share)) * (this.to - this.from);
    }

    #stepCursor(direction) {
      const { times } = this.data.lanes[0];
      const at = indexAt(times, this.cursor ?? (this.from + this.to) / 2) + direction;
      const time = times[Math.max(0, Math.min(times.length - 1, at))], half = (this.to - this.from) / 2;
      if (time < this.from || time > this.to) this.show(time - half, time + half);
      this.point(time);
    }

    // One listener serves all lanes, and leaves a finger free to scroll the page, which Plotly's own would not.
    #listen() {
      let grabbed, byMouse;
      const release = () => {
        grabbed = undefined;
        this.dragBox.hidden = true;
      };
      const ends = (event) => [grabbed, this.#timeUnder(event)].sort((one, other) => one - other);
      const on = (name, handle) => this.root.addEventListener(name, (event) => this.data && handle(event));
      on("pointerdown", (event) => {
        if (event.button) return;
        grabbed = this.#timeUnder(event);
        byMouse = event.pointerType === "mouse";
        this.root.setPointerCapture(event.pointerId);
        this.point(this.nearest(grabbed));
      });
      on("pointermove", (event) => {
        this.point(this.nearest(this.#timeUnder(event)));
        if (grabbed === undefined) return;
        const [left, right] = ends(event).map((time) => this.#x(time));
        Object.assign(this.dragBox.style, { left: `${left}px`, width: `${right - left}px` });
        this.dragBox.hidden = false;
      });
      on("pointerup", (event) => {
        if (grabbed === undefined) return;
        const [start, end] = ends(event);
        release();
        if (this.#x(end) - this.#x(start) >= LEAST_DRAG) this.onDrag(start, end);
      });
      on("pointercancel", release);
      // Two quick taps are only a reader looking at two values.
      on("dblclick", () => byMouse && this.show(this.data.start, this.data.end));
      on("keydown", (event) => {
        const move = (direction) => () => (event.shiftKey ? this.pan(direction / 2) : this.#stepCursor(direction));
        const action = {
          ArrowLeft: move(-1), ArrowRight: move(1), "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2),
          0: () => this.show(this.data.start, this.data.end),
        }[event.key];
        if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
        event.preventDefault();
        action();
      });
    }
  }

  // A share against a cost. Each point is [cost, share, whether it is marked].
  function curve(root, points, costTitle, shareTitle) {
    const axis = { fixedrange: true, gridcolor: COLOURS.grid, zeroline: false, exponentformat: "none" };
    const marker = {
      size: points.map(([, , marked]) => (marked ? 12 : 6)),
      color: points.map(([, , marked]) => (marked ? COLOURS.alarm : COLOURS.reading)),
    };
    const line = {
      x: points.map(([cost]) => cost), y: points.map(([, share]) => share), mode: "lines+markers", marker, cliponaxis: false,
      line: { color: COLOURS.reading, width: 1.2 }, hovertemplate: "%{y:.1%} at %{x:.3~r}<extra></extra>",
    };
    const layout = {
      ...CLEAR, height: 230, margin: { l: 60, r: 12, t: 10, b: 42 }, dragmode: false,
      xaxis: { ...axis, title: { text: costTitle }, rangemode: "tozero" },
      yaxis: { ...axis, title: { text: shareTitle }, range: [0, 1.02], tickformat: ".0%" },
    };
    Plotly.newPlot(root, [line], layout, { displayModeBar: false, responsive: true });
  }

  return { Clock, Timeline, curve, element };
})();
