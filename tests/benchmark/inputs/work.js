let x = 1;
const next = () => (x = (x * 48271) % 2147483647);
const points = Array.from({ length: 400000 }, () => ({ key: next() % 50000, weight: next() % 97 }));
points.sort((a, b) => a.key - b.key || a.weight - b.weight);
const sums = new Map();
for (const p of points) sums.set("k" + p.key, (sums.get("k" + p.key) || 0) + p.weight);
console.log(sums.size, JSON.parse(JSON.stringify(points)).length);
