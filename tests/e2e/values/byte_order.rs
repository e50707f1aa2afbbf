//! Structs whose scalars are stored big-endian.

use super::*;

const PACKET: &str = r#"
#include <stdint.h>
enum kind { PING = 1, PONG = 2 };
struct inner { short native; };
struct __attribute__((scalar_storage_order("big-endian"), packed)) packet {
    unsigned char version : 3, words : 5;
    uint16_t flags : 3, offset : 13;
    int delta : 12;
    enum kind kind;
    uint16_t ports[2];
    double weight;
    int64_t stamp;
    struct inner inner;
};
int main(void) {
    struct packet p = {4, 21, 2, 4660, -300, PONG, {443, 8080}, 2.5, -77, {258}};
    return p.version; // @end
}
"#;

#[test]
fn every_kind_of_field_is_read_in_its_byte_order() {
    for recipe in ["gcc", "gcc -gdwarf-4"] {
        let scratch = record("packet.c", PACKET, recipe);
        let end = &marked(&scratch, "packet.c", "end");
        let whole = "{version = 4, words = 21, flags = 2, offset = 4660, delta = -300, kind = PONG, \
                     ports = {443, 8080}, weight = 2.5, stamp = -77, inner = {native = 258}}";
        assert_eq!(hits(&scratch, &[end, "p"]), [whole]);
        assert_eq!(hits(&scratch, &[end, "p.stamp", "--if", "p.ports[1] == 8080"]), ["-77"]);
        assert_eq!(hits(&scratch, &[end, "p.ports[p.flags - 2] + p.offset"]), ["5103"]);
    }
}
