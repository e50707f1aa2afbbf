//! Visiting the elements of a standard container, knowing only offsets.
//!
//! A walk starts from four words: where it begins, the number of elements, and two that depend on
//! the kind. The container may be uninitialised junk, so every loop is bounded.

use serde::{Deserialize, Serialize};

use super::go_maps::{GoBuckets, GoGroups, MapPlace};
use crate::target::{read_bits, read_word};
use crate::{NoValue, Target};

const TALLEST_TREE: u64 = 128;
pub(super) const LONGEST_SKIP: u64 = 1 << 22;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ContainerTraversal {
    Array,
    /// Rust's `VecDeque`. The extra words are the head and the capacity.
    Ring,
    /// `std::deque`, from a pointer into its table of blocks. The extra words are the index of the
    /// first element in its block, and the elements in a block.
    Blocks,
    /// Nodes with a pointer to the next at this offset.
    List(u64),
    /// A red-black tree, from its leftmost node.
    RedBlack(TreeLinks),
    /// Rust's hash table, from its control bytes. The extra word is the highest bucket number.
    Swiss,
    /// Rust's B-tree, from its root. The extra word is the height.
    BTree(BTreeNodes),
    /// A map of Go before 1.24, from its header.
    GoBuckets(GoBuckets),
    /// A map of a later Go, from its header.
    GoGroups(GoGroups),
}

/// Offsets of the pointers in a binary tree's node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TreeLinks {
    pub parent: u64,
    pub left: u64,
    pub right: u64,
}

/// Offsets of the fields of a B-tree's node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BTreeNodes {
    pub parent: u64,
    pub index_in_parent: u64,
    pub length: u64,
    pub edges: u64,
    pub key_size: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContainerLayout {
    pub walk: ContainerTraversal,
    /// The distance between neighbouring slots.
    pub stride: u64,
    /// Offsets within a slot or node.
    pub key: u64,
    pub value: u64,
}

pub struct ContainerElement {
    pub key: u64,
    pub value: u64,
}

pub struct ContainerCursor<'a> {
    layout: &'a ContainerLayout,
    /// The start, or for linked kinds the node last visited.
    node: u64,
    length: u64,
    extra: [u64; 2],
    visited: u64,
    /// The next bucket, or the next index within a B-tree's node.
    slot: u64,
    in_go_map: MapPlace,
}

impl<'a> ContainerCursor<'a> {
    pub fn new(
        layout: &'a ContainerLayout,
        [node, length, first, second]: [u64; 4],
    ) -> ContainerCursor<'a> {
        let (visited, slot, in_go_map) = Default::default();
        ContainerCursor { layout, node, length, extra: [first, second], visited, slot, in_go_map }
    }

    pub fn skip<T: Target + ?Sized>(&mut self, target: &T, count: u64) -> Result<(), NoValue> {
        if matches!(
            self.layout.walk,
            ContainerTraversal::Array | ContainerTraversal::Ring | ContainerTraversal::Blocks
        ) {
            self.visited = self.visited.saturating_add(count);
            return Ok(());
        }
        if count > LONGEST_SKIP {
            return Err(NoValue::TooMuchWork);
        }
        (0..count).try_for_each(|_| self.next(target).map(drop))
    }

    pub fn next<T: Target + ?Sized>(
        &mut self,
        target: &T,
    ) -> Result<Option<ContainerElement>, NoValue> {
        if self.visited >= self.length {
            return Ok(None);
        }
        let (layout, index) = (self.layout, self.visited);
        self.visited += 1;
        let nth = |base: u64, index: u64| base.wrapping_add(index.wrapping_mul(layout.stride));
        let in_separate_arrays = |node: u64, index: u64, key_size: u64| ContainerElement {
            key: node.wrapping_add(index.wrapping_mul(key_size)).wrapping_add(layout.key),
            value: nth(node, index).wrapping_add(layout.value),
        };
        let position = index.wrapping_add(self.extra[0]);
        let wrapped = || position.checked_rem(self.extra[1]).ok_or(NoValue::Damaged);
        let slot = match &layout.walk {
            ContainerTraversal::Array => nth(self.node, index),
            ContainerTraversal::Ring => nth(self.node, wrapped()?),
            ContainerTraversal::Blocks => {
                let inside = wrapped()?;
                nth(
                    read_word(target, self.node, (position / self.extra[1]).wrapping_mul(8))?,
                    inside,
                )
            }
            ContainerTraversal::List(_) | ContainerTraversal::RedBlack(_) if index == 0 => {
                self.node
            }
            ContainerTraversal::List(next) => {
                self.node = read_word(target, self.node, *next)?;
                self.node
            }
            ContainerTraversal::RedBlack(links) => {
                self.node = red_black_successor(target, links, self.node)?;
                self.node
            }
            ContainerTraversal::GoGroups(groups) => {
                let (group, inside) = groups.next(target, self.node, &mut self.in_go_map)?;
                nth(group, inside)
            }
            ContainerTraversal::GoBuckets(buckets) => {
                let (bucket, inside) = buckets.next(target, self.node, &mut self.in_go_map)?;
                return Ok(Some(in_separate_arrays(bucket, inside, buckets.key_size)));
            }
            ContainerTraversal::Swiss => {
                let bucket = self.next_full_bucket(target)?;
                nth(self.node, !bucket)
            }
            ContainerTraversal::BTree(nodes) => {
                let inside = self.next_in_btree(target, nodes, index == 0)?;
                return Ok(Some(in_separate_arrays(self.node, inside, nodes.key_size)));
            }
        };
        Ok(Some(ContainerElement {
            key: slot.wrapping_add(layout.key),
            value: slot.wrapping_add(layout.value),
        }))
    }

    /// Buckets lie below the control bytes, in falling order. A full one's byte has its top bit clear.
    fn next_full_bucket<T: Target + ?Sized>(&mut self, target: &T) -> Result<u64, NoValue> {
        let last = self.extra[0].min(self.slot.saturating_add(LONGEST_SKIP));
        for bucket in self.slot..=last {
            if read_bits(target, self.node.wrapping_add(bucket), 1)? & 0x80 == 0 {
                self.slot = bucket + 1;
                return Ok(bucket);
            }
        }
        Err(NoValue::Damaged)
    }

    /// Goes down the edge before the next slot to a leaf, then up past every finished node.
    fn next_in_btree<T: Target + ?Sized>(
        &mut self,
        target: &T,
        nodes: &BTreeNodes,
        is_first: bool,
    ) -> Result<u64, NoValue> {
        let height = &mut self.extra[0];
        if is_first && *height > TALLEST_TREE {
            return Err(NoValue::Damaged);
        }
        while *height > 0 {
            self.node = read_word(target, self.node, nodes.edges.wrapping_add(8 * self.slot))?;
            (*height, self.slot) = (*height - 1, 0);
        }
        let short = |node: u64, field| Ok(read_bits(target, node.wrapping_add(field), 2)? as u64);
        while self.slot >= short(self.node, nodes.length)? {
            self.slot = short(self.node, nodes.index_in_parent)?;
            self.node = read_word(target, self.node, nodes.parent)?;
            *height += 1;
            if *height > TALLEST_TREE {
                return Err(NoValue::Damaged);
            }
        }
        self.slot += 1;
        Ok(self.slot - 1)
    }
}

fn red_black_successor<T: Target + ?Sized>(
    target: &T,
    links: &TreeLinks,
    mut node: u64,
) -> Result<u64, NoValue> {
    let right = read_word(target, node, links.right)?;
    if right != 0 {
        node = right;
        for _ in 0..TALLEST_TREE {
            match read_word(target, node, links.left)? {
                0 => return Ok(node),
                left => node = left,
            }
        }
        return Err(NoValue::Damaged);
    }
    for _ in 0..TALLEST_TREE {
        let parent = read_word(target, node, links.parent)?;
        if read_word(target, parent, links.right)? != node {
            return Ok(parent);
        }
        node = parent;
    }
    Err(NoValue::Damaged)
}
