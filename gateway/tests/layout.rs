//! Imports point one way: no two modules of a crate import each other, and the core needs no feature.
//!
//! Cargo forbids cycles only between crates, so this reads the source of every crate in the workspace. A module and its
//! children are one unit, and may use each other. Only paths count: a method call is not an import.

use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use proc_macro2::{TokenStream, TokenTree};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

const CORE: [&str; 4] = ["kupon-domain", "kupon-store", "kupon-cluster", "kupon-actors"];

/// The segments of a path. A module goes by its path from the crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    children: Vec<syn::ItemMod>,
    definitions: BTreeSet<String>,
    /// By the name that each one binds.
    imports: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path in its source, as written.
    paths: Vec<Segments>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|it| it.path().is_ident("cfg") && it.parse_args().is_ok_and(|it: syn::Ident| it == "test"))
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |segment: &syn::Ident| [prefix, &[segment.to_string()]].concat();
        let (mut path, alias) = match tree {
            UseTree::Path(it) => return self.import(&with(&it.ident), &it.tree),
            UseTree::Group(it) => return it.items.iter().for_each(|tree| self.import(prefix, tree)),
            UseTree::Glob(_) => return self.globs.push(prefix.to_vec()),
            UseTree::Name(it) => (with(&it.ident), None),
            UseTree::Rename(it) => (with(&it.ident), Some(it.rename.to_string())),
        };
        path.pop_if(|last| last == "self");
        self.imports.insert(alias.or(path.last().cloned()).unwrap_or_default(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(syn::ItemMod { attrs, .. }) | Item::Use(syn::ItemUse { attrs, .. }) if is_for_tests(attrs) => {}
            Item::Mod(child) => self.children.push(child.clone()),
            Item::Use(import) => self.import(&[], &import.tree),
            Item::Const(syn::ItemConst { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Fn(syn::ItemFn { sig: syn::Signature { ident, .. }, .. })
            | Item::Static(syn::ItemStatic { ident, .. })
            | Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Trait(syn::ItemTrait { ident, .. })
            | Item::Type(syn::ItemType { ident, .. }) => {
                self.definitions.insert(ident.to_string());
                visit::visit_item(self, item);
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes are not parsed, so names joined by `::` are taken for paths.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut colons = 0;
        for token in tokens.clone() {
            match (&token, self.paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => self.paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
            colons = if matches!(token, TokenTree::Punct(it) if it.as_char() == ':') { colons + 1 } else { 0 };
        }
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

fn parse(file: &Path) -> Vec<Item> {
    let source = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    syn::parse_file(&source).unwrap_or_else(|error| panic!("{}: {error}", file.display())).items
}

impl Crate {
    /// Adds a module and all below it. The files of its children are in `folder`.
    fn add(&mut self, at: Segments, file: &Path, folder: &Path, items: &[Item]) {
        let mut module = Module { file: file.into(), ..Module::default() };
        items.iter().for_each(|item| module.visit_item(item));
        for child in &module.children {
            let name = child.ident.to_string().replace("r#", "");
            let (at, folder) = ([&at[..], &[child.ident.to_string()]].concat(), folder.join(name));
            if let Some((_, items)) = &child.content {
                self.add(at, file, &folder, items);
            } else {
                let file = Some(folder.with_extension("rs")).filter(|it| it.exists()).unwrap_or(folder.join("mod.rs"));
                self.add(at, &file, &folder, &parse(&file));
            }
        }
        self.0.insert(at, module);
    }

    /// The last module that `path` reaches from `at`, and whether its name is found there. `followed` ends loops.
    fn resolve(&self, at: &[String], path: &[String], followed: &mut BTreeSet<Segments>) -> (&[String], bool) {
        let (at, module) = self.0.get_key_value(at).unwrap();
        let [name, rest @ ..] = path else { return (at, true) };
        let child = [&at[..], &path[..1]].concat();
        match name.as_str() {
            "crate" => self.resolve(&[], rest, followed),
            "self" => self.resolve(at, rest, followed),
            "super" => self.resolve(&at[..at.len().saturating_sub(1)], rest, followed),
            // A path that ends here may be a function with its module's name.
            _ if !rest.is_empty() && self.0.contains_key(&child) => self.resolve(&child, rest, followed),
            _ if module.definitions.contains(name) => (at, true),
            _ if !followed.insert(child) => (at, false),
            _ => match module.imports.get(name) {
                Some(import) => (self.resolve(at, &[import, rest].concat(), followed).0, true),
                None => {
                    let mut ends = module.globs.iter().map(|glob| self.resolve(at, &[glob, path].concat(), followed));
                    ends.find(|(_, is_found)| *is_found).unwrap_or((at, false))
                }
            },
        }
    }

    /// Describes each set of siblings that import each other, with one cause for each import among them.
    fn cycles(&self) -> Vec<String> {
        let mut graph = DiGraphMap::<&[String], String>::new();
        for (from, module) in &self.0 {
            for path in &module.paths {
                let (to, _) = self.resolve(from, path, &mut BTreeSet::new());
                if let Some(fork) = from.iter().zip(to).position(|(a, b)| a != b)
                    && !graph.contains_edge(&from[..=fork], &to[..=fork])
                {
                    let cause = format!("{} has {}", module.file.display(), path.join("::"));
                    graph.add_edge(&from[..=fork], &to[..=fork], cause);
                }
            }
        }
        let describe = |cycle: Vec<_>| {
            let edges = graph.all_edges().filter(|(from, to, _)| cycle.contains(from) && cycle.contains(to));
            edges.map(|(from, to, cause)| format!("{} -> {}: {cause}\n", from.join("::"), to.join("::"))).collect()
        };
        tarjan_scc(&graph).into_iter().filter(|cycle| cycle.len() > 1).map(describe).collect()
    }
}

/// Of the workspace around the current directory.
fn metadata() -> Value {
    let output =
        std::process::Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--format-version=1"]).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn as_path(value: &Value) -> &Path {
    Path::new(value.as_str().unwrap())
}

#[test]
fn no_crate_has_an_import_cycle() {
    let (metadata, mut cycles) = (metadata(), Vec::new());
    let targets = list(&metadata["packages"]).flat_map(|package| list(&package["targets"]));
    for target in targets.filter(|target| target["kind"][0] != "test") {
        let (root, mut modules) = (as_path(&target["src_path"]), Crate::default());
        modules.add(Vec::new(), root, root.parent().unwrap(), &parse(root));
        cycles.extend(modules.cycles());
    }
    assert!(cycles.is_empty(), "these modules import each other:\n\n{}", cycles.join("\n"));
}

#[test]
fn the_core_depends_on_no_feature() {
    let metadata = metadata();
    let features = as_path(&metadata["workspace_root"]).join("features");
    for core in CORE {
        let mut reached = vec![list(&metadata["packages"]).find(|it| it["name"] == core).expect(core)];
        while let Some(package) = reached.pop() {
            let name = &package["name"];
            assert!(!as_path(&package["manifest_path"]).starts_with(&features), "{core} depends on {name}");
            // Only a package's own tests need its dev-dependencies.
            let needs = list(&package["dependencies"]).filter(|it| it["kind"] != "dev" || name == core);
            let needs = needs.filter(|it| it["name"] != core);
            reached.extend(needs.filter_map(|need| list(&metadata["packages"]).find(|it| it["name"] == need["name"])));
        }
    }
}

#[test]
fn cycles_are_found_at_every_level_and_through_re_exports() {
    let source = "
        pub use {a::A, c::*};
        mod a { pub struct A(super::b::B); }
        mod b { use crate::{C as D}; pub struct B(D); }
        mod c { pub struct C; fn f() { vec![crate::A::new()]; } }
        mod parent {
            use {anyhow::anyhow, self::x::X};
            pub struct Parent(crate::A);
            mod x { use super::{Parent, y::{self}}; pub struct X(y::Y); }
            mod y { use super::*; pub struct Y(X, z::Z); }
            mod z { pub struct Z; #[cfg(test)] mod tests { use crate::parent::x::X; } }
        }";
    let mut modules = Crate::default();
    modules.add(Vec::new(), Path::new("lib.rs"), Path::new(""), &syn::parse_file(source).unwrap().items);
    let expected = [
        "a -> b: lib.rs has super::b::B\nb -> c: lib.rs has crate::C\nc -> a: lib.rs has crate::A::new\n",
        "parent::x -> parent::y: lib.rs has y::Y\nparent::y -> parent::x: lib.rs has X\n",
    ];
    assert_eq!(modules.cycles(), expected);
}
