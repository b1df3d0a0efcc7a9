// A plot on which gates are drawn and dragged. Python sends the picture and the outlines, and is told of each
// gate when the mouse lets go. Points are shares of the plot, from its lower left corner.
const LEFT = 64, TOP = 12, SIZE = 480, NEAR = 0.02;
const within = (share) => Math.min(1, Math.max(0, share));

export default {
  template: `
    <svg ref="svg" viewBox="0 0 560 548" class="plot" :class="{ drawing: tool !== 'select' }" role="img"
         :aria-label="'Plot of ' + picture.axes.map((axis) => axis.title).join(' and ')"
         @pointerdown="press" @pointermove="move" @pointerup="release" @dblclick="closePolygon">
      <rect class="frame" :x="x(0)" :y="y(1)" :width="size" :height="size" />
      <image v-if="picture.image" :href="picture.image" :x="x(0)" :y="y(1)" :width="size" :height="size" />
      <polygon v-if="picture.heights" class="histogram" :points="path(histogram)" />
      <g v-for="[at, label] in picture.axes[0].ticks">
        <line :x1="x(at)" :x2="x(at)" :y1="y(0)" :y2="y(0) + 5" />
        <text :x="x(at)" :y="y(0) + 20" text-anchor="middle">{{ label }}</text>
      </g>
      <g v-for="[at, label] in picture.axes[1]?.ticks ?? []">
        <line :x1="x(0) - 5" :x2="x(0)" :y1="y(at)" :y2="y(at)" />
        <text :x="x(0) - 8" :y="y(at) + 4" text-anchor="end">{{ label }}</text>
      </g>
      <text class="title" :x="x(0.5)" :y="y(0) + 46" text-anchor="middle">{{ picture.axes[0].title }}</text>
      <text class="title" :transform="'translate(14,' + y(0.5) + ') rotate(-90)'" text-anchor="middle">
        {{ picture.axes[1]?.title ?? 'Events, scaled to the mode' }}
      </text>
      <svg :x="x(0)" :y="y(1)" :width="size" :height="size" :viewBox="[x(0), y(1), size, size].join(' ')">
        <polygon v-for="shape in shown" class="gate" :class="{ chosen: shape.chosen }" :points="path(outline(shape))"
                 @pointerdown="grab($event, shape)" @dblclick="enter(shape)" />
      </svg>
      <g v-for="shape in shown">
        <text class="name" :x="x(labelAt(shape)[0]) + 6" :y="y(labelAt(shape)[1]) + 17">{{ shape.name }} {{ shape.share }}</text>
        <circle v-for="([across, up], corner) in handles(shape)" class="handle" r="5" :cx="x(across)" :cy="y(up)"
                @pointerdown="grab($event, shape, corner)" />
      </g>
      <polyline v-if="sketch.length" class="sketch" :points="path(sketchOutline)" />
    </svg>`,
  props: { picture: Object, shapes: Array, tool: String },
  data: () => ({ size: SIZE, sketch: [], pointer: [0, 0], drag: null, dragged: null }),
  watch: {
    tool() { this.sketch = []; },
    shapes() { if (!this.drag) this.dragged = null; },
  },
  computed: {
    shown() { return this.shapes.map((shape) => (shape.number === this.dragged?.number ? this.dragged : shape)); },
    histogram() {
      const heights = this.picture.heights;
      return [[0, 0], ...heights.map((height, bin) => [(bin + 0.5) / heights.length, 0.95 * height]), [1, 0]];
    },
    sketchOutline() {
      const points = [...this.sketch, this.pointer];
      if (this.tool === "polygon") return points;
      const corners = this.outline({ kind: "box", points: this.fullHeight(points) });
      return [...corners, corners[0]];
    },
  },
  methods: {
    x: (share) => LEFT + SIZE * share,
    y: (share) => TOP + SIZE * (1 - share),
    path(points) { return points.map(([across, up]) => `${this.x(across)},${this.y(up)}`).join(" "); },
    // On a histogram a rectangle is a range, which has no top or bottom.
    fullHeight(points) { return this.picture.heights ? points.map(([across], corner) => [across, corner]) : points; },
    outline({ kind, points }) {
      if (kind !== "box") return points;
      const [[left, bottom], [right, top]] = points;
      return [[left, bottom], [right, bottom], [right, top], [left, top]];
    },
    handles(shape) {
      return shape.chosen && shape.kind !== "fixed" ? this.outline(shape).map((point) => point.map(within)) : [];
    },
    labelAt({ points }) {
      const left = Math.min(...points.map((point) => point[0])), top = Math.max(...points.map((point) => point[1]));
      return [Math.min(within(left), 0.75), Math.max(within(top), 0.05)];
    },
    place(event) {
      const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.$refs.svg.getScreenCTM().inverse());
      return [within((point.x - LEFT) / SIZE), within(1 - (point.y - TOP) / SIZE)];
    },
    isNear: (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]) < NEAR,
    enter(shape) { if (this.tool === "select") this.$emit("enter", shape.number); },
    grab(event, shape, corner = null) {
      if (this.tool !== "select") return;
      if (!shape.chosen) this.$emit("choose", shape.number);
      else if (shape.kind !== "fixed") this.drag = { shape, corner, from: this.place(event) };
    },
    press(event) {
      const place = (this.pointer = this.place(event));
      if (this.tool === "box") {
        this.sketch = [place];
        this.$refs.svg.setPointerCapture(event.pointerId);
      } else if (this.tool === "polygon") {
        if (this.sketch.length > 2 && this.isNear(place, this.sketch[0])) this.closePolygon();
        else if (!this.sketch.length || !this.isNear(place, this.sketch.at(-1))) this.sketch.push(place);
      }
    },
    move(event) {
      const place = (this.pointer = this.place(event));
      if (!this.drag) return;
      this.$refs.svg.setPointerCapture(event.pointerId);
      const { shape, corner, from } = this.drag;
      let points;
      if (corner === null) points = shape.points.map(([across, up]) => [across + place[0] - from[0], up + place[1] - from[1]]);
      else if (shape.kind === "box") points = [this.outline(shape)[(corner + 2) % 4], place];
      else points = shape.points.map((point, index) => (index === corner ? place : point));
      this.dragged = { ...shape, points: shape.kind === "box" ? this.fullHeight(points) : points };
    },
    release() {
      if (this.drag && this.dragged) this.$emit("move", this.dragged);
      this.drag = null;
      if (this.tool !== "box" || !this.sketch.length) return;
      if (!this.isNear(this.sketch[0], this.pointer)) this.$emit("draw", { kind: "box", points: [this.sketch[0], this.pointer] });
      this.sketch = [];
    },
    closePolygon() {
      if (this.sketch.length < 3) return;
      this.$emit("draw", { kind: "polygon", points: this.sketch });
      this.sketch = [];
    },
  },
};
