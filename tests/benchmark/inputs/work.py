import json
import re


def primes(n: int) -> list[int]:
    return [p for p in range(2, n) if all(p % d for d in range(2, int(p**0.5) + 1))]


rows = [{"id": i, "name": f"user{i}", "tags": [i % 7, i % 11]} for i in range(100000)]
text = json.dumps(rows)
print(len(primes(250000)), len(re.findall(r"user\d*7", text)), len(json.loads(text)))
