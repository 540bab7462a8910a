// The plot is that of `prof memory --plot`, in which names are escaped.
function memorySection() {
  if (!data.memory) return [];
  const plot = new DOMParser().parseFromString(data.memory.plot, "image/svg+xml").documentElement;
  return [
    ...data.memory.findings.map((text) => html("p", { class: "warning" }, text)),
    plot,
    note("prof memory has each rank's peak, growth and headroom."),
  ];
}
