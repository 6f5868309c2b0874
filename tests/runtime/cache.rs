//! The disk cache. Only a new process looks in it, so these tests run themselves again as children.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use tile_kernel::DiskCache;
use tile_kernel::prelude::*;

use crate::events::events_of;
use crate::{gpu, vector};

/// Stands for a constant that is edited between two builds: nothing but the traced code shows it.
fn edited_constant() -> i32 {
    env::var("CACHE_TEST_CONSTANT").unwrap().parse().unwrap()
}

#[tile_fn]
fn helper(x: Tile<i32>) -> Tile<i32> {
    x + edited_constant()
}

#[tile_kernel]
fn add_constant(x: &mut Tensor<i32, 1>) {
    x.store([0], helper(x.load([0], [4])));
}

/// In a child, launches the kernel, checks it, and prints all that it knows of the code.
fn is_child() -> bool {
    if env::var_os("CACHE_TEST_CONSTANT").is_none() {
        return false;
    }
    let mut x = vector(&gpu(), &[10, 20, 30]).unwrap();
    let events = events_of(|| launch!(add_constant(&mut x), grid = [1]));
    assert_eq!(x.to_vec().unwrap(), [10, 20, 30].map(|x| x + edited_constant()));
    let cached = &events.iter().find(|event| event.contains_key("cached")).unwrap()["cached"];
    let code = warm_up!(add_constant(&mut x), grid = [1]).unwrap().unwrap();
    eprint!("{cached}\n{code:?}{}{}{}", code.ir(), code.description(), code.text());
    true
}

fn start(test: &str, folder: &Path, constant: i32) -> Child {
    command(test, folder, constant).spawn().unwrap()
}

fn command(test: &str, folder: &Path, constant: i32) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &format!("cache::{test}"), "--nocapture"]).env_remove("TILE_DUMP");
    command.env("TILE_CACHE_DIR", folder).env("CACHE_TEST_CONSTANT", constant.to_string());
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

/// Whether a child's code came from the cache, and the code.
fn finish(child: Child) -> (bool, String) {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{text}");
    let (cached, code) = text.split_once('\n').unwrap();
    (cached.parse().unwrap(), code.into())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn a_hit_is_the_same_code_and_a_changed_helper_is_a_miss() {
    if is_child() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let test = "a_hit_is_the_same_code_and_a_changed_helper_is_a_miss";
    let runs = [1, 1, 2, 2, 1].map(|constant| finish(start(test, folder.path(), constant)));
    assert_eq!(runs.each_ref().map(|run| run.0), [false, true, false, true, true]);
    assert_eq!(runs[0].1, runs[1].1);
}

#[test]
fn tile_without_is_part_of_the_schedule() {
    if is_child() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let start = |names| {
        let mut command = command("tile_without_is_part_of_the_schedule", folder.path(), 1);
        command.env("TILE_WITHOUT", names).spawn().unwrap()
    };
    let runs = ["", "tma,edges", "edges, tma"].map(|names| finish(start(names)));
    assert_eq!(runs.each_ref().map(|run| run.0), [false, false, true]);
    assert!(runs[1].1.contains("disabled: {Edges, Tma}"), "{}", runs[1].1);

    let refusal = String::from_utf8(start("tma,warp").wait_with_output().unwrap().stderr).unwrap();
    assert!(refusal.contains("TILE_WITHOUT is \"tma,warp\", but must be some of"), "{refusal}");
}

#[test]
fn races_damage_and_unwritable_folders_are_misses() {
    if is_child() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let start = |folder: &Path| start("races_damage_and_unwritable_folders_are_misses", folder, 1);
    let hits = |folder: &Path| finish(start(folder)).0;
    let racers = [(); 8].map(|()| start(folder.path())).map(finish);
    assert!(racers.iter().all(|racer| racer.1 == racers[0].1) && hits(folder.path()));
    // A Vulkan device keeps its pipeline beside the variant.
    let mut entries = files(folder.path());
    assert_eq!(entries.len(), 1 + gpu().vulkan_profile().iter().len(), "a draft was left");
    entries.retain(|path| fs::read(path).unwrap().windows(11).any(|text| text == b"tile-kernel"));
    let entry = &entries[0];

    let whole = fs::read(entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 20] ^= 1;
    for damaged in [&whole[..whole.len() / 2], &whole[..5], &flipped] {
        fs::write(entry, damaged).unwrap();
        assert_eq!([hits(folder.path()), hits(folder.path())], [false, true]);
    }

    // No user, however privileged, can make a folder under a file.
    assert_eq!([hits(entry), hits(entry)], [false; 2]);
    let read_only = tempfile::tempdir().unwrap();
    let mut permissions = fs::metadata(&read_only).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&read_only, permissions).unwrap();
    assert!(!hits(read_only.path()));
}

#[test]
fn the_cache_keeps_to_its_limit_and_its_own_files() {
    let (folder, limit) = (tempfile::tempdir().unwrap(), 256 * 300);
    let (cache, value) = (DiskCache::new(&folder, limit), [7; 100]);
    cache.put(&[b"ab", b"c"], &value);
    assert_eq!(cache.get(&[b"a", b"bc"]), None);
    let notes = files(folder.path())[0].with_file_name("notes.txt");
    fs::write(&notes, "").unwrap();
    for key in (0..3000_u32).map(u32::to_le_bytes) {
        cache.put(&[&key], &value);
        assert_eq!(cache.get(&[&key]).unwrap(), value);
    }
    cache.put(&[b"large"], &[0; 300]);
    assert_eq!(cache.get(&[b"large"]), None);
    let bytes: u64 = files(folder.path()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(limit / 2 < bytes && bytes <= limit && notes.exists(), "{bytes} bytes");
}
