// Ranks by time. The cells are laid out as ChartEntry in report_html.cc says.

const STATES = knowsWaiting ? [COMPUTE, MPI, WAITING] : [COMPUTE, MPI_OR_WAITING];
const CELL_WHOLE = 31;

class TimeChart {
  static LEFT = 52;
  static BOTTOM = 22;
  static LEAST_BINS = 8;
  static NEIGHBOURS = 32;

  constructor(chart) {
    this.chart = chart;
    const bytes = atob(chart.cells);
    this.cells = new Uint16Array(bytes.length / 2).map(
      (_, at) => bytes.charCodeAt(2 * at) | (bytes.charCodeAt(2 * at + 1) << 8),
    );
    this.rows = this.cells.length / chart.bins;
    this.height = clamp(this.rows * 44, 88, 512);
    this.canvas = html("canvas", { role: "img", "aria-label": "What each rank did over time" });
    this.canvas.style.height = `${this.height + TimeChart.BOTTOM}px`;
    this.range = html("output", { class: "note" });
    this.view = this.whole();

    const plot = html("div", { class: "plot", ondblclick: () => this.show(this.whole()) }, this.canvas);
    withTip(plot, (event) => this.describe(event));
    this.followDrags(plot);
    this.node = html("div", {}, this.buttons(), plot);
    new ResizeObserver(() => this.draw()).observe(plot);
  }

  // A view is a range of bins and a range of rows, each without its end.
  whole() {
    return { bins: [0, this.chart.bins], rows: [0, this.rows] };
  }

  show({ bins, rows }) {
    const fitted = ([from, to], least, all) => {
      const length = Math.min(Math.max(Math.round(to - from), least), all);
      const first = clamp(Math.round((from + to - length) / 2), 0, all - length);
      return [first, first + length];
    };
    this.view = {
      bins: fitted(bins, TimeChart.LEAST_BINS, this.chart.bins),
      rows: fitted(rows, 1, this.rows),
    };
    this.draw();
  }

  buttons() {
    // The new ends are given in lengths of the view, from its start.
    const move = (name, axis, from, to) =>
      button(name, () => {
        const [first, end] = this.view[axis];
        this.show({ ...this.view, [axis]: [from, to].map((at) => first + at * (end - first)) });
      });
    return controls(
      move("Zoom in", "bins", 0.25, 0.75),
      move("Zoom out", "bins", -0.5, 1.5),
      move("Earlier", "bins", -0.5, 0.5),
      move("Later", "bins", 0.5, 1.5),
      button("Whole run", () => this.show(this.whole())),
      this.rows > TimeChart.NEIGHBOURS && this.rankFinder(),
      this.range,
      legend(STATES),
    );
  }

  // One rank among thousands is too thin to see, or to drag around.
  rankFinder() {
    const oninput = ({ target }) => {
      const row = data.rank_numbers.indexOf(target.valueAsNumber) / this.chart.ranks_per_row;
      const around = [row - TimeChart.NEIGHBOURS / 2, row + TimeChart.NEIGHBOURS / 2];
      this.show({ ...this.view, rows: row < 0 ? this.whole().rows : around });
    };
    return html("input", { type: "number", min: 0, placeholder: "Rank", "aria-label": "Go to rank", oninput });
  }

  // The bin and the row under the pointer, with their fractions.
  at(event) {
    const box = this.canvas.getBoundingClientRect();
    const within = ([from, to], part) => from + clamp(part, 0, 0.999999) * (to - from);
    const left = box.left + TimeChart.LEFT;
    return {
      bin: within(this.view.bins, (event.clientX - left) / (box.right - left)),
      row: within(this.view.rows, (event.clientY - box.top) / this.height),
    };
  }

  followDrags(plot) {
    const box = html("div", { class: "selection", hidden: "" });
    plot.append(box);
    let start = null;
    const moved = (event) => [event.clientX - start.clientX, event.clientY - start.clientY].map(Math.abs);
    // A level drag keeps all the ranks in view.
    const picksRanks = (event) => moved(event)[1] > 16;
    const stop = () => {
      start = null;
      box.hidden = true;
    };
    plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      start = event;
      plot.setPointerCapture(event.pointerId);
    });
    plot.addEventListener("pointermove", (event) => {
      if (!start) return;
      const { left, top } = plot.getBoundingClientRect();
      const [width, height] = moved(event);
      box.hidden = false;
      box.style.left = `${Math.min(start.clientX, event.clientX) - left}px`;
      box.style.width = `${width}px`;
      box.style.top = `${picksRanks(event) ? Math.min(start.clientY, event.clientY) - top : 0}px`;
      box.style.height = `${picksRanks(event) ? height : this.height}px`;
    });
    plot.addEventListener("pointerup", (event) => {
      if (start && moved(event)[0] > 4) {
        const ends = [this.at(start), this.at(event)];
        const covered = (key) => {
          const values = ends.map((end) => Math.floor(end[key]));
          return [Math.min(...values), Math.max(...values) + 1];
        };
        this.show({ bins: covered("bin"), rows: picksRanks(event) ? covered("row") : this.view.rows });
      }
      stop();
    });
    plot.addEventListener("pointercancel", stop);
  }

  // Each state's part of the time in those cells. What is missing from 1 was not traced.
  shares(fromRow, toRow, fromBin, toBin) {
    let [compute, mpi, waiting] = [0, 0, 0];
    for (let row = fromRow; row < toRow; ++row) {
      for (let bin = fromBin; bin < toBin; ++bin) {
        const cell = this.cells[row * this.chart.bins + bin];
        compute += cell >> 10;
        mpi += (cell >> 5) & CELL_WHOLE;
        waiting += cell & CELL_WHOLE;
      }
    }
    const whole = Math.max(CELL_WHOLE * (toRow - fromRow) * (toBin - fromBin), compute + mpi + waiting);
    return (knowsWaiting ? [compute, mpi, waiting] : [compute, mpi + waiting]).map((part) => part / whole);
  }

  seconds(bin) {
    return this.chart.begin_s + bin * this.chart.bin_s;
  }

  // With as many decimals as tell times apart that lie `apart` seconds from each other.
  static moment(seconds, apart) {
    return `${seconds.toFixed(clamp(Math.ceil(-Math.log10(apart) - 1e-6), 0, 9))} s`;
  }

  ranks(fromRow, toRow) {
    const numbers = data.rank_numbers;
    const end = Math.min(toRow * this.chart.ranks_per_row, numbers.length);
    return [numbers[fromRow * this.chart.ranks_per_row], numbers[end - 1]];
  }

  describe(event) {
    const { bin, row } = this.at(event);
    const [first, own] = [Math.floor(bin), Math.floor(row)];
    const perPixel = Math.ceil((this.view.bins[1] - this.view.bins[0]) / this.canvas.clientWidth);
    const shares = this.shares(own, own + 1, first, Math.min(first + perPixel, this.chart.bins));
    const when = TimeChart.moment(this.seconds(first), this.chart.bin_s);
    const lines = STATES.map(({ name }, state) => `${name}: ${Math.round(100 * shares[state])}%`);
    return [`${spanOf("rank", ...this.ranks(own, own + 1))} at ${when}`, ...lines].join("\n");
  }

  draw() {
    const [canvas, scale] = [this.canvas, devicePixelRatio];
    const width = canvas.clientWidth - TimeChart.LEFT;
    if (width <= 0) return;
    canvas.width = canvas.clientWidth * scale;
    canvas.height = canvas.clientHeight * scale;
    const pen = canvas.getContext("2d");
    const image = pen.createImageData(Math.ceil(width * scale), Math.ceil(this.height * scale));
    this.paint(image);
    pen.putImageData(image, TimeChart.LEFT * scale, 0);
    pen.scale(scale, scale);
    this.drawAxes(pen, width);
    const [from, to] = this.view.bins.map((bin) => TimeChart.moment(this.seconds(bin), this.chart.bin_s));
    this.range.textContent = `${from} to ${to}, ${spanOf("rank", ...this.ranks(...this.view.rows))}`;
  }

  // A band is a row, or the rows that share a line of pixels. Where bands are tall the states are
  // stacked in them; where they are thin their colours are mixed.
  paint({ data: pixels, width, height }) {
    const colours = STATES.map(({ colour }) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
    const part = ([from, to], at, parts) => {
      const first = from + Math.floor((at * (to - from)) / parts);
      return [first, Math.max(first + 1, from + Math.floor(((at + 1) * (to - from)) / parts))];
    };
    const fill = (x, from, to, [red, green, blue]) => {
      for (let y = from; y < to; ++y) pixels.set([red, green, blue, 255], 4 * (y * width + x));
    };
    const bands = Math.min(this.view.rows[1] - this.view.rows[0], height);
    for (let band = 0; band < bands; ++band) {
      const [top, bottom] = part([0, height], band, bands);
      const rows = part(this.view.rows, band, bands);
      for (let x = 0; x < width; ++x) {
        const shares = this.shares(...rows, ...part(this.view.bins, x, width));
        if (height / bands < 12) {
          const mixed = (channel) =>
            shares.reduce((value, share, state) => value - share * (255 - colours[state][channel]), 255);
          fill(x, top, bottom, [mixed(0), mixed(1), mixed(2)]);
          continue;
        }
        let y = top;
        shares.forEach((share, state) => {
          const from = y;
          y += share * (bottom - top - 2);
          fill(x, Math.round(from), Math.round(y), colours[state]);
        });
      }
    }
  }

  drawAxes(pen, width) {
    pen.font = "12px system-ui, sans-serif";
    pen.fillStyle = "#5b6675";
    pen.textBaseline = "middle";
    pen.textAlign = "right";
    const [fromRow, toRow] = this.view.rows;
    for (const row of ticks(fromRow, toRow - 1, this.height / 24, 1)) {
      const y = ((row + 0.5 - fromRow) / (toRow - fromRow)) * this.height;
      pen.fillText(this.ranks(row, row + 1)[0], TimeChart.LEFT - 6, Math.max(y, 6));
    }
    pen.textAlign = "center";
    const [from, to] = this.view.bins.map((bin) => this.seconds(bin));
    const times = ticks(from, to, width / 110);
    for (const time of times) {
      const x = TimeChart.LEFT + ((time - from) / (to - from)) * width;
      const text = TimeChart.moment(time, times.length > 1 ? times[1] - times[0] : this.chart.bin_s);
      pen.fillRect(x, this.height, 1, 4);
      const rightmost = TimeChart.LEFT + width - pen.measureText(text).width / 2;
      pen.fillText(text, Math.min(x, rightmost), this.height + 13);
    }
  }
}

function timeSection() {
  if (!data.chart) return [note("Too little was traced to draw.")];
  return [
    new TimeChart(data.chart).node,
    note(
      `A row for each rank. Drag to zoom in on times and ranks, down to ${duration(data.chart.bin_s)}; ` +
        "prof merge has every call. White was not traced, or is MPI's start and end.",
    ),
  ];
}
