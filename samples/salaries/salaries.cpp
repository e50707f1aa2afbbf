// Figure 1 of "RADAR: a tool for debugging regression problems in C/C++ software".
// Usage: salaries EXPECTED_AVERAGE NAME...
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <string>

class WorkersMap {
  std::map<std::string, long> workers;

 public:
  void addWorker(const std::string &id, long salary) { workers[id] = salary; }

  bool isWorker(const std::string &id) { return workers.count(id) > 0; }

  long getSalary(const std::string &id) {
    if (!isWorker(id)) {
      return 0;
    }
    return workers.find(id)->second;
  }

  long getAverageSalary(const std::list<std::string> &personIds) {
    long totalSalary = 0;
    int workers = 0;
    for (const std::string &id : personIds) {
      long salary = getSalary(id);
      if (salary == 0) {  // @test
        continue;
      }
      totalSalary += salary;
      workers++;  // @count
    }
    if (workers == 0) return -1;
    return totalSalary / workers;
  }
};

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  WorkersMap map;
  map.addWorker("a", 1000);
  map.addWorker("b", 2000);
  map.addWorker("c", 3000);
  map.addWorker("d", 6000);
  long average = map.getAverageSalary({argv + 2, argv + argc});
  std::printf("%ld\n", average);
  return average != std::atol(argv[1]);
}
