local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
local t, x = {}, 1
for i = 1, 400000 do x = (x * 1103515245 + 12345) % 2147483648; t[i] = x end
table.sort(t)
local seen = {}
for i = 1, #t do local k = "k" .. t[i] % 50000; seen[k] = (seen[k] or 0) + 1 end
print(fib(33), t[1], seen.k7)
