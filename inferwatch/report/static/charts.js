// Draws the charts of a page with plotly.js, each as it comes into view. The charts of one set share a cursor and a zoom.
// Names are only ever set as text, and none is given to plotly, which would read markup in it.
"use strict";
(() => {
  const LIBRARY_URL = document.currentScript.dataset.library;
  const MARGIN = { l: 52, r: 12, t: 18, b: 22, pad: 0, autoexpand: false };
  const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
  const TIME_FORMATS = [
    { dtickrange: [null, 59999], value: "%H:%M:%S" },
    { dtickrange: [59999, 86399999], value: "%H:%M" },
    { dtickrange: [86399999, null], value: "%m-%d" },
  ];
  const NARROWEST_MS = 10000, LETTER_PIXELS = 6.5;
  // The state of each set and of each chart, by its element. It outlasts the console's refreshes.
  const sets = new Map(), charts = new Map();
  let library, isDrawing = false;

  // Numbers and times

  const number = (value) =>
    value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
  const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
  const iso = (ms) => new Date(ms).toISOString().slice(0, 23).replace("T", " ");
  const clock = (ms) => iso(ms).slice(11, 19);
  const parseTime = (text) => Date.parse(text.length > 10 ? `${text.replace(" ", "T")}Z` : text);

  function quantity(value, unit, digits = number) {
    if (unit === "share") return `${digits(value * 100)}%`;
    if (unit === "seconds") return value && value < 1 ? `${digits(value * 1000)} ms` : `${digits(value)} s`;
    if (unit === "yes_no" && Number.isInteger(value)) return value ? "yes" : "no";
    return digits(value);
  }

  // Drawing

  // The console serves the library, and a report holds it compressed.
  async function runLibrary() {
    const script = document.createElement("script");
    if (LIBRARY_URL) {
      return new Promise((onload, onerror) => document.head.append(Object.assign(script, { src: LIBRARY_URL, onload, onerror })));
    }
    const text = atob(document.getElementById("library").textContent), bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    script.text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
    document.head.append(script);
  }

  const loadLibrary = () => (library ??= runLibrary());

  function shownRange(set) {
    return set.zoom ?? (set.data.ranges.find(([label]) => label === set.choice) ?? set.data.ranges[0])[1];
  }

  // The scale fits the values that are in view, and always includes zero.
  function valueTicks({ data, set }) {
    if (data.unit === "yes_no") return [0, 1];
    const [from, to] = shownRange(set), { times } = set.data;
    const isInView = (_, index) => (times[index + 1] ?? Infinity) > from && (times[index - 1] ?? -Infinity) < to;
    const lines = data.series.flatMap((series) => [series.values, ...(series.band ?? [])]);
    const values = [...lines.flatMap((line) => line.filter(isInView)), data.level, data.leastTop].map(Number);
    const lowest = Math.min(0, ...values), highest = Math.max(0, ...values) || (lowest ? 0 : 1);
    const least = Math.max((highest - lowest) / 4, data.unit === "count" && values.every(Number.isInteger) ? 1 : 0);
    const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
    const first = Math.floor(lowest / step), last = Math.ceil(highest / step - 1e-3);
    return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  }

  // A band is an outline for each run of known values, since plotly would fill across the gaps between them.
  function outlineOf([low, high], x) {
    const outline = { x: [], y: [] };
    let run = [];
    for (let index = 0; index <= low.length; index++) {
      if (typeof low[index] === "number") run.push(index);
      else if (run.length) {
        const back = [...run].reverse();
        outline.x.push(...[...run, ...back].map((each) => x[each]), null);
        outline.y.push(...run.map((each) => low[each]), ...back.map((each) => high[each]), null);
        run = [];
      }
    }
    return outline;
  }

  function tracesOf({ data, set }, colour) {
    const x = set.data.times.map(iso), bands = [], lines = [];
    for (const { values, band, colour: name, isBroad } of data.series) {
      if (band) bands.push({ ...outlineOf(band, x), mode: "none", fill: "toself", fillcolor: `${colour(name)}30` });
      const line = { color: colour(name), width: name === "peers" ? 1.25 : isBroad ? 3.5 : 2 };
      // A value between two gaps has no line, so it gets a dot.
      const isAlone = (_, index) => [index - 1, index + 1].every((each) => typeof values[each] !== "number");
      const dots = { x: x.filter(isAlone), y: values.filter(isAlone), mode: "markers", marker: { color: line.color, size: 4 } };
      // The first series is drawn last, on top.
      lines.unshift({ x, y: values, mode: "lines", line }, ...(dots.y.some((each) => each !== null) ? [dots] : []));
    }
    return [...bands, ...lines];
  }

  // The incident's time is tinted, a time without samples is grey, and lines mark the incident's events.
  function marksOf({ data, set }, colour, width) {
    const [from, to] = shownRange(set), shapes = [], annotations = [];
    const pixels = (ms) => ((ms - from) / (to - from)) * width;
    const upright = (start, end) => ({ x0: iso(start), x1: iso(end), yref: "paper", y0: 0, y1: 1 });
    const label = (text, ms, more) => annotations.push({ text, x: iso(ms), yref: "paper", showarrow: false, ...more });
    function shade([start, end], fillcolor, text) {
      [start, end] = [Math.max(start, from), Math.min(end, to)];
      if (start < end) shapes.push({ type: "rect", ...upright(start, end), fillcolor, line: { width: 0 }, layer: "below" });
      if (text && pixels(end) - pixels(start) > LETTER_PIXELS * text.length) label(text, (start + end) / 2, { y: 0.5 });
    }
    if (set.data.incident) shade(set.data.incident, colour("incident"));
    for (const gap of set.data.gaps) shade(gap, colour("gap"), "no data");
    let taken = -Infinity, row = 0;
    for (const [name, ms] of set.data.marks.filter(([, ms]) => from <= ms && ms <= to)) {
      const line = { color: colour("text"), width: 1, dash: name === "detected" ? "solid" : "2px,2px" };
      shapes.push({ type: "line", ...upright(ms, ms), line });
      // A label that would run into the one before goes a row lower.
      const length = LETTER_PIXELS * name.length, isLeft = name === "began" || pixels(ms) + length > width;
      const left = pixels(ms) - (isLeft ? length : 0);
      row = left < taken ? row + 1 : 0;
      taken = Math.max(taken, left + length);
      label(name, ms, { y: 1, yanchor: "bottom", yshift: -13 * row, xanchor: isLeft ? "right" : "left" });
    }
    if (data.level !== null) {
      const line = { color: colour("text"), width: 1, dash: "5px,3px" };
      shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: data.level, y1: data.level, line });
    }
    return { shapes, annotations };
  }

  function draw(chart) {
    const { plot, set, data } = chart, style = getComputedStyle(plot), ticks = valueTicks(chart);
    const colour = (name) => style.getPropertyValue(`--chart-${name}`).trim();
    const width = plot.clientWidth - MARGIN.l - MARGIN.r, room = (ticks.at(-1) - ticks[0]) / 50;
    const [from, to] = shownRange(set), grid = { gridcolor: colour("grid"), zeroline: false };
    const layout = {
      width: plot.clientWidth, height: plot.clientHeight, margin: { ...MARGIN }, showlegend: false, hovermode: false,
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: style.fontFamily, size: 11, color: colour("text") },
      xaxis: {
        ...grid, type: "date", range: [iso(from), iso(to)], nticks: Math.max(4, Math.floor(width / (to - from < 600000 ? 65 : 50))),
        tickformatstops: TIME_FORMATS, tickangle: 0, ticklabelstandoff: 4,
      },
      yaxis: {
        ...grid, type: "linear", range: [ticks[0] - room, ticks.at(-1) + room], fixedrange: true, ticklabelstandoff: 5,
        tickvals: ticks, ticktext: ticks.map((tick) => quantity(tick, data.unit, compact)),
      },
      ...marksOf(chart, colour, width),
    };
    chart.isOutdated = false;
    const isNew = !chart.canvas;
    if (isNew) furnish(chart);
    Plotly.react(chart.canvas, tracesOf(chart, colour), layout, CONFIG);
    if (isNew) {
      chart.canvas.on("plotly_relayout", (change) => {
        if ("xaxis.range[0]" in change) zoom(set, parseTime(change["xaxis.range[0]"]), parseTime(change["xaxis.range[1]"]));
      });
    }
  }

  // Draws one chart at a time, so that the page goes on scrolling. A drag is not interrupted.
  async function drawOutdated() {
    const next = () => [...charts.values()].find((each) => each.isOutdated && each.isNear && !each.set.isHeld);
    if (isDrawing || !next()) return;
    isDrawing = true;
    try {
      await loadLibrary();
      for (let chart; (chart = next()); ) {
        draw(chart);
        showCursor(chart.set);
        await new Promise((resolve) => setTimeout(resolve));
      }
    } catch (error) {
      library = globalThis.Plotly && library; // If it did not load, the next refresh tries again.
      for (const { plot, canvas } of charts.values()) if (!canvas) plot.textContent = "The script that draws this chart has failed.";
      throw error;
    } finally {
      isDrawing = false;
    }
  }

  const chartsOf = (set) => [...charts.values()].filter((chart) => chart.set === set);

  function redraw(set) {
    for (const chart of chartsOf(set)) chart.isOutdated = true;
    showControls(set);
    drawOutdated();
  }

  // The cursor

  function element(tag, className, ...children) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...children);
    return made;
  }

  // The chart under the pointer names its series. The others give only their values, beside the same colours.
  function readingsOf(chart, index) {
    const { data, set, plot } = chart, isPointedAt = chart === set.cursor.chart;
    const legend = plot.closest("figure").querySelectorAll(".legend > span");
    const rows = data.series.map(({ values, band }, place) => {
      const value = values[index] ?? null, say = (each) => quantity(each, data.unit);
      const row = element("p", "", legend[place].querySelector("i").cloneNode(), element("b", "", value === null ? "no data" : say(value)));
      const range = band && value !== null ? ` (${say(band[0][index])} to ${say(band[1][index])})` : "";
      if (isPointedAt) row.append(element("span", "", legend[place].textContent + range));
      return row;
    });
    return isPointedAt ? [element("time", "", `${iso(set.data.times[index] ?? set.cursor.ms).slice(0, 19)} UTC`), ...rows] : rows;
  }

  // Returns the point in view that is nearest to a time, or -1 if that time has no samples.
  function nearestPoint(set, ms) {
    const { times, gaps } = set.data, [from, to] = shownRange(set);
    if (gaps.some(([start, end]) => start < ms && ms < end)) return -1;
    const distances = times.map((each) => (from <= each && each <= to ? Math.abs(each - ms) : Infinity));
    const least = Math.min(...distances);
    return least === Infinity ? -1 : distances.indexOf(least);
  }

  function showCursor(set) {
    const [from, to] = shownRange(set), isShown = set.cursor && from <= set.cursor.ms && set.cursor.ms <= to;
    const index = isShown ? nearestPoint(set, set.cursor.ms) : -1;
    for (const chart of chartsOf(set).filter((each) => each.canvas)) {
      const { line, readings, plot } = chart;
      line.hidden = readings.hidden = !isShown;
      if (!isShown) continue;
      const share = ((set.data.times[index] ?? set.cursor.ms) - from) / (to - from);
      const x = MARGIN.l + share * (plot.clientWidth - MARGIN.l - MARGIN.r);
      line.style.left = `${x}px`;
      readings.replaceChildren(...readingsOf(chart, index));
      readings.classList.toggle("named", chart === set.cursor.chart);
      const fitsRight = x + 12 + readings.offsetWidth <= plot.clientWidth;
      readings.style.translate = `${Math.max(0, fitsRight ? x + 12 : x - 12 - readings.offsetWidth)}px`;
    }
  }

  function point(set, cursor) {
    set.cursor = cursor;
    showCursor(set);
  }

  function furnish(chart) {
    const { plot, set } = chart;
    Object.assign(chart, { canvas: element("div", ""), line: element("i", "cursor"), readings: element("div", "readings") });
    chart.line.hidden = chart.readings.hidden = true;
    plot.replaceChildren(chart.canvas, chart.line, chart.readings);
    function follow(event) {
      const box = plot.getBoundingClientRect(), [from, to] = shownRange(set);
      const share = (event.clientX - box.left - MARGIN.l) / (box.width - MARGIN.l - MARGIN.r);
      point(set, { chart, ms: from + Math.min(1, Math.max(0, share)) * (to - from) });
    }
    plot.addEventListener("pointermove", follow);
    plot.addEventListener("pointerdown", (event) => {
      set.isHeld = event.pointerType === "mouse" && event.button === 0;
      follow(event);
    });
    // The cursor stays where a finger has left it, and goes when the finger scrolls the page.
    plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || point(set, null));
    plot.addEventListener("pointercancel", () => point(set, null));
    // Plotly would take a touch for the start of a zoom, and the page would not scroll.
    plot.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    // Plotly keeps the dblclick event from happening.
    plot.addEventListener("mousedown", (event) => event.detail === 2 && choose(set, set.choice), { capture: true });
    plot.addEventListener("blur", () => set.cursor?.chart === chart && point(set, null));
    plot.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key], [from, to] = shownRange(set);
      if (!direction) return;
      event.preventDefault();
      const times = set.data.times.filter((each) => from <= each && each <= to), now = set.cursor?.ms;
      const ms = direction > 0 ? times.find((each) => each > (now ?? -Infinity)) : times.findLast((each) => each < (now ?? Infinity));
      if (ms !== undefined) point(set, { chart, ms });
    });
  }

  // The range and the zoom

  function choose(set, label) {
    Object.assign(set, { choice: label, zoom: null });
    redraw(set);
  }

  function zoom(set, from, to) {
    const [start, end] = set.data.axis, length = Math.min(Math.max(to - from, NARROWEST_MS), end - start);
    from = Math.max(start, Math.min((from + to - length) / 2, end - length));
    if (length === end - start) return choose(set, "All");
    set.zoom = [from, from + length];
    redraw(set);
  }

  function showControls(set) {
    const [from, to] = shownRange(set), chosen = set.data.ranges.find(([, range]) => range === shownRange(set))?.[0];
    for (const button of set.element.querySelectorAll("[data-range]")) {
      button.setAttribute("aria-pressed", button.dataset.range === chosen);
    }
    set.element.querySelector("[data-reset]").disabled = !set.zoom;
    const say = to - from < 86400000 ? clock : (ms) => iso(ms).slice(5, 16);
    set.element.querySelector("output").textContent = `${say(from)} to ${say(to)} UTC`;
  }

  document.addEventListener("click", (event) => {
    const button = event.target.closest(".chart-set button"), set = sets.get(button?.closest(".chart-set"));
    if (!set) return;
    if (!button.dataset.zoom) return choose(set, button.dataset.range ?? set.choice);
    // It zooms around the last place that was tapped, and otherwise around the middle.
    const [from, to] = shownRange(set), middle = set.tappedMs ?? (from + to) / 2, half = ((to - from) * button.dataset.zoom) / 2;
    const centre = from <= middle && middle <= to ? middle : (from + to) / 2;
    zoom(set, centre - half, centre + half);
  });
  addEventListener("pointerup", (event) => {
    for (const set of sets.values()) {
      if (set.cursor?.chart.plot.contains(event.target)) set.tappedMs = set.cursor.ms;
      else if (set.cursor && event.pointerType === "touch") point(set, null);
      set.isHeld = false;
    }
    setTimeout(drawOutdated);
  });

  // Finding the charts

  const nearness = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) if (charts.has(target)) charts.get(target).isNear = isIntersecting;
    drawOutdated();
  }, { rootMargin: "300px" });
  const sizes = new ResizeObserver((entries) => {
    for (const { target } of entries) if (charts.has(target)) charts.get(target).isOutdated = true;
    drawOutdated();
  });

  // Reads the JSON of an element into its state, and returns whether that has changed.
  function read(state, json) {
    if (state.json === json) return false;
    Object.assign(state, { json, data: JSON.parse(json) });
    return true;
  }

  function update() {
    for (const [plot, chart] of charts) {
      if (plot.isConnected) continue;
      if (chart.canvas) Plotly.purge(chart.canvas);
      for (const observer of [nearness, sizes]) observer.unobserve(plot);
      if (chart.set.cursor?.chart === chart) chart.set.cursor = null;
      charts.delete(plot);
    }
    for (const each of sets.keys()) if (!each.isConnected) sets.delete(each);
    for (const each of document.querySelectorAll(".chart-set")) {
      const set = sets.get(each) ?? sets.set(each, { element: each }).get(each), isChanged = read(set, each.dataset.set);
      set.choice ??= set.data.ranges[0][0];
      for (const plot of each.querySelectorAll(".plot")) {
        if (!charts.has(plot)) for (const observer of [nearness, sizes]) observer.observe(plot);
        const chart = charts.get(plot) ?? charts.set(plot, { plot, set }).get(plot);
        if (read(chart, plot.dataset.chart) || isChanged) chart.isOutdated = true;
      }
      showControls(set);
    }
    drawOutdated();
  }

  document.addEventListener("refreshed", update);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => sets.forEach(redraw));
  // Paper needs every chart, and scales each to its own width.
  addEventListener("beforeprint", () => {
    for (const chart of globalThis.Plotly ? charts.values() : []) {
      if (chart.isOutdated) draw(chart);
      for (const svg of chart.canvas.querySelectorAll("svg")) {
        svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
      }
    }
  });
  addEventListener("afterprint", () => document.querySelectorAll(".plot svg").forEach((svg) => svg.removeAttribute("viewBox")));
  update();
  // A report may be printed before any chart has come into view.
  if (charts.size && !LIBRARY_URL) setTimeout(loadLibrary, 200);
})();
