// An object is used after its owner has let it go.
// finding: use-after-free
#include "../cases.h"
#include <memory>

struct Account {
    long history[4] = {};
};

int main(void) {
    auto owner = std::make_unique<Account>(); // @allocated
    Account *account = owner.get();
    ONLY_WRONG(owner.reset()); // @freed
    account->history[3] = 5; // @access
    return 0;
}
