// The body of the flow's function node: one mean for each meter and slot.
const meter = "m" + msg.topic.slice("meters/".length);
const start = Math.floor(Date.parse(msg.payload.timestamp) / 900000) * 900000;
const slot = context.get(meter);
if (slot && slot.start === start) {
    slot.sum += msg.payload.power_w;
    slot.count += 1;
    context.set(meter, slot);
    return null;
}
context.set(meter, { start, sum: msg.payload.power_w, count: 1 });
if (!slot) return null;
return {
    topic: `node-red/v1/${meter}/reading`,
    payload: {
        start: new Date(slot.start).toISOString(),
        minutes: 15,
        power_w: Math.round(slot.sum / slot.count),
    },
};
