//! The ledger's index, the audit trail, dry runs, erasures and the frames of a backup.

use super::*;
use crate::backup::{Frame, Heading};
use crate::erasure::{ErasedDraw, Pass, Subject};
use crate::grant::Rehearsed;
use crate::ledger::{Facet, Span};
use kupon_domain::order::Drawn;
use kupon_store::log::Cursor;

fn plain(value: &impl serde::Serialize) -> bytes::Bytes {
    postcard::to_stdvec(value).unwrap().into()
}

pub fn finance_records() -> Vec<(&'static str, Vec<u8>, bytes::Bytes)> {
    let cursor = Cursor::of(&[7; 12]);
    let revision = Revision::new(Audited::Job, "j", Some(serde_json::json!({"a": 1})), None);
    let drawn = Drawn { used: 1, held: 2, paid: 300, on_hold: 4 };
    let draw = ErasedDraw { type_and_group: (id("t"), Some(id("g"))), drawn, revision: 5 };
    let subjects = vec![Subject::User { id: id("u"), at: NOW, job: GRANT }, Subject::Delivery(id("d"))];
    let frames = [
        Frame::Heading(Heading { format: 3, taken_at: NOW, versions: [1, 300] }),
        Frame::Records { is_archive: true, pairs: vec![("k".into(), "v".into())] },
        Frame::End,
    ];
    let modes = [
        Mode::Load,
        Mode::DryRun { users: 3 },
        Mode::Withdraw(Withdrawal { job: GRANT, type_number: NUMBER, grant: None }),
    ];
    let entry = AuditEntry { at: NOW, author: Author(Some("k".into())), revision };
    vec![
        ("ledger indexed", layout::ledger_indexed(), encode(&cursor)),
        ("ledger by funder", cursor.under(&layout::ledger_by(&Facet::Funder(None))), encode(&vec![cursor])),
        ("ledger by type", layout::ledger_by(&Facet::Type(id("t"))), Default::default()),
        ("ledger by group", layout::ledger_by(&Facet::Group(id("g"))), Default::default()),
        ("ledger hour", layout::ledger_hour(NOW), encode(&Span(Cursor::default(), cursor))),
        ("audit entry", layout::audit_entry(NOW), encode(&entry)),
        ("job enums", Vec::new(), plain(&(modes, JobKind::Revocation, JobKind::Erasure, JobStatus::Cancelled))),
        ("job count", layout::job_count(GRANT, NUMBER), Default::default()),
        ("rehearsed", layout::job_notes(GRANT, "u"), encode(&Rehearsed(vec![(2, NUMBER, true)]))),
        ("erasures", layout::erasure_queue(), encode(&subjects)),
        ("erasure pass", layout::erasure_pass(), encode(&Pass { last: cursor, place: 3, after: vec![1] })),
        ("erased draw", layout::erased_draw(&draw.type_and_group), encode(&draw)),
        ("erased event", Vec::new(), encode(&vec![Event::Erased])),
        ("restoring", layout::restoring(), encode(&9_u64)),
        ("backup frames", Vec::new(), plain(&frames)),
    ]
}
