;; Registers, memory and effects, for both targets.
;;
;; Each target adds the model of a `Test`, which has the fields `holds` and `is_whole`, and defines
;; `inverse` and `answer_bits`.

(enum Size S8 S16 S32 S64)
(model Reg (fresh 64))
(model Pair (record (first (any Reg)) (second (any Reg))))
(model Memory (any Access))
(model Sinkable (any Access))

(def (dirty value) (extend None 64 value))
(def (holds r v) (= (low v.ty r) (bits v)))
(def (holds_extended ext r v) (if (= ext None) (holds r v) (= r (extend ext 64 (bits v)))))
(def (size_for ty) (match ty (I8 S8) (I16 S16) (I32 F32 S32) (I64 F64 S64)))
(def (reg_size_for ty) (match ty (I64 F64 S64) (_ S32)))
(def (is_reg_size size) (match size (S32 S64 true) (_ false)))
(def (tests t claim) (and t.is_whole (= t.holds claim)))

(def (is_plain_load v)
  (match v.node ((Load order ext) (and (= order Little) (= ext None))) (_ false)))

;; The value is an extend that may be left undone, and this is its operand.
(def (adds_only_unread_bits v x) (= (lshr v.demanded (width x.ty)) 0))

(def (is_lowered r v)
  (match v.node
    (Load (holds_extended (if (and (is_plain_load v) (is_int v.ty)) v.asked None) r v))
    ((Unary op x)
      (or (holds r v)
          (match op (Uextend Sextend (and (adds_only_unread_bits v x) (holds r x))) (_ false))))
    (AddOrTrap (or (holds r v) (= v.demanded 0)))
    (_ (holds r v))))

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

(enum Effect Nothing Write Branch Table Breakpoint)
(def (writing access value) (Write access.place (width value) (zext 64 value)))

(def (effect_of node)
  (match node
    ((Store order x access) (writing access (in_order order (low access.ty x.reg))))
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
