//! Running a listed test on saves from before it was written. People add a test when they notice a
//! fault, which is often long after the save that brought it in.

use super::recipe::{BuildRecipe, TestCommand, TestSuite};
use super::{Judge, JudgeEvent};
use crate::error::Result;
use crate::store::SaveId;
use crate::tree::Tree;

/// Each is a build, and a test of a new feature passes on none.
const MOST_SAVES: usize = 50;

impl Judge {
    /// The first save from `id` on that has the test.
    fn first_with(&self, id: SaveId, test: &str) -> SaveId {
        let mut later = self.store.snapshots().iter().map(|s| s.id).filter(|&other| other >= id);
        let has_it =
            |&id: &SaveId| self.store.judgement(id).is_some_and(|j| j.test(test).is_some());
        later.find(has_it).unwrap_or(id)
    }

    /// The test, if it is from a list, as that save or a later one has it.
    pub(super) fn listed(&self, id: SaveId, test: &str) -> Result<Option<TestCommand>> {
        let tree = self.store.tree(self.first_with(id, test))?;
        let TestSuite::Listed(stages) = BuildRecipe::of(&tree, &self.store, &self.project)?.suite
        else {
            return Ok(None);
        };
        Ok(stages.into_iter().flat_map(|stage| stage.tests).find(|listed| listed.name == test))
    }

    /// A save's files. If the test came later, so may the files that it names, and they are added.
    pub(super) fn tree_for(&self, id: SaveId, test: &str) -> Result<Tree> {
        let mut tree = self.store.tree(id)?;
        for (path, entries) in self.store.differences([id, self.first_with(id, test)]) {
            if let [None, Some(entry)] = entries
                && test.contains(path.text().raw())
            {
                tree.entries.insert(path.clone(), entry);
            }
        }
        Ok(tree)
    }

    /// For a listed test that has failed ever since `bad` added it: the latest earlier save on
    /// which it passes, and the next that builds.
    pub fn search_back(
        &mut self,
        test: &str,
        bad: SaveId,
        report: &mut dyn FnMut(JudgeEvent<'_>),
    ) -> Result<Option<[SaveId; 2]>> {
        let Some(test) = self.listed(bad, test)? else { return Ok(None) };
        let earlier = self.store.snapshots().iter().rev().filter(|save| save.id < bad);
        let judged = earlier.filter_map(|save| Some((save.id, self.store.judgement(save.id)?)));
        let built = judged.filter(|(_, judgement)| judgement.failed_build().is_none());
        let untried = built.take_while(|(_, judgement)| judgement.test(&test.name).is_none());
        let untried: Vec<SaveId> = untried.map(|(id, _)| id).take(MOST_SAVES).collect();
        let mut scratch = self.scratch(report)?;
        let mut first_bad = bad;
        for id in untried {
            report(JudgeEvent::Status(format!("the test is new; trying it on save {id}")));
            let tree = self.tree_for(id, &test.name)?;
            if self.passes(&tree, &test, &mut scratch)? {
                return Ok(Some([id, first_bad]));
            }
            first_bad = id;
        }
        Ok(None)
    }
}
