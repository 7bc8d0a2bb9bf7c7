;; Registers, memory and effects, for both targets.
;;
;; Each target adds the model of a `Test`, which has the fields `holds` and `is_whole`, and defines
;; `inverse`, `is_readable`, `answer_bits`, `is_root`, `has_registers_for` and `loaded_float`.

(enum Size S8 S16 S32 S64 S128 S256)
;; A term gives as many bits of a register as it defines. An integer register is the low 64.
(model Reg (fresh 256))
(def (word r) (low 64 r))
(model Pair (record (first (any Reg)) (second (any Reg))))
(model Memory (any Access))
(model Sinkable (any Access))

(def (dirty value) (extend None 64 value))
(def (holds r v) (= (extend None v.ty r) (bits v)))
(def (holds_extended ext r v) (if (= ext None) (holds r v) (= (word r) (extend ext 64 (bits v)))))
(def (size_for ty) (if (= (width ty) 8) S8 (if (= (width ty) 16) S16 (reg_size_for ty))))
(def (reg_size_for ty)
  (match ty
    (I8 I16 I32 F32 S32)
    (_ (let ((n (width ty))) (if (ule n 32) S32 (if (= n 64) S64 (if (= n 128) S128 S256)))))))
(def (is_reg_size size) (match size (S32 S64 true) (_ false)))
(def (tests t claim) (and t.is_whole (= t.holds claim)))

(def (is_plain_load v)
  (match v.node ((Load order ext) (and (= order Little) (= ext None))) (_ false)))

;; The value is an extend that may be left undone, and this is its operand.
(def (adds_only_unread_bits v x) (and (is_int v.ty) (= (lshr v.demanded (width x.ty)) 0)))

(def (is_lowered r v)
  (match v.node
    (Load (holds_extended (if (and (is_plain_load v) (is_int v.ty)) v.asked None) r v))
    ((LoadLanes order ext access)
      (if (split (is_set Unwidened))
          (= (extend None access.ty r) (bytes access))
          (holds_lanes r v false)))
    ((Unary op x)
      (match op
        (Uextend Sextend (or (holds r v) (and (adds_only_unread_bits v x) (holds r x))))
        (Ceil Floor Trunc Nearest (holds_lanes r v (is_float_vector v.ty)))
        (_ (holds_lanes r v false))))
    ((Binary op) (holds_lanes r v (match op (Fmin Fmax (is_float_vector v.ty)) (_ false))))
    (AddOrTrap (or (holds r v) (= v.demanded 0)))
    (_ (holds_lanes r v false))))
(def (holds_lanes r v is_open) (matches_lanes (extend None v.ty r) v is_open))

(def (is_lowered_pair p i)
  (match i.node
    ((Unary op x)
      (and (or (= (word p.first) (lower_half (bits x))) (= i.first.demanded 0))
           (or (= (word p.second) (upper_half (bits x))) (= i.second.demanded 0))))
    (_ (and (= (low i.ty p.first) (meaning i.ty i.node))
            (= (low 8 p.second) (zext 8 (overflows i.ty i.node)))))))

;; What may hold of the instruction that is being lowered: it gives 256 bits, or it is a widening load
;; that has been asked to leave its lanes narrow.
(enum Root Double Unwidened)

;; What may be known of the division that is being lowered.
(enum Promise NonzeroDivisor FittingQuotient)
(def (keeps_promises node)
  (match node
    ((Binary op x y)
      (match op
        (Udiv Sdiv Urem Srem
          (and (implies (is_set NonzeroDivisor) (is_nonzero y))
               (implies (is_set FittingQuotient) (not (quotient_overflows (bits x) (bits y))))))
        (_ true)))
    (_ true)))

(enum Effect Nothing Write Branch Table Breakpoint Second)
(def (writing access value) (Write access.place (width value) (zext 256 value)))

;; An i128 is stored a limb at a time, and the high one first.
(def (earlier_effect_of node)
  (match node
    ((Store order x access)
      (if (= access.ty I128) (writing (limb_access High access) (upper_half (bits x))) Nothing))
    (_ Nothing)))

(def (effect_of node)
  (match node
    ((Store order x access)
      (writing access (if (= access.ty I128) x.reg (in_order order access.ty (low access.ty x.all)))))
    ((Brif x) (Branch (is_nonzero x)))
    ((BrTable x len) (Table (table_entry x len)))
    (Nullary Breakpoint)
    (Trap CondTrap Nothing)))
(def (table_entry x len) (if (ult (zext 64 (bits x)) len) (zext 64 (bits x)) len))

(def (is_f32_call call) (match call (CeilF32 FloorF32 TruncF32 NearestF32 FmaF32 true) (_ false)))
(def (call_operand call r) (low (if (is_f32_call call) 32 64) r))
(def (call_result call x)
  (match call
    (CeilF32 CeilF64 (fp_ceil (width x) x))
    (FloorF32 FloorF64 (fp_floor (width x) x))
    (TruncF32 TruncF64 (fp_trunc (width x) x))
    (NearestF32 NearestF64 (fp_nearest (width x) x))))
